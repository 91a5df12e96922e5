fn main() -> std::process::ExitCode {
    fatlink::main(std::env::args_os().collect())
}
