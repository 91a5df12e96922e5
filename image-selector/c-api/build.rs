fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libfatlink.so.0");
    // Drivers cannot be closed safely, and libraries that we forwarded to the SYCL runtime call
    // us again when they go. So `dlclose` leaves us mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
