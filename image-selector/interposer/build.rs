fn main() {
    // Never unloaded: the drivers that it has opened cannot be.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-soname,libfatlink_interposer.so.0");
}
