fn main() -> std::process::ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    fatlink_back_ends::starter::serve(&arguments).unwrap_or_else(|| fatlink::main(arguments))
}
