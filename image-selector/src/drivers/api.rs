//! Opens a driver's library on first use. It stays open, because drivers leave threads and exit
//! handlers behind.

use std::ffi::{CStr, CString};

/// Defines `Api`, with a field for each function, and `Api::get`, which opens the library.
macro_rules! driver_functions {
    ($file:literal: $($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case, reason = "the driver's own names")]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: libloading::Library,
        }

        impl Api {
            pub fn get() -> Result<&'static Self, DriverError> {
                static API: fatlink_catalog::fork::Lazy<Result<Api, DriverError>> = fatlink_catalog::fork::Lazy::new();
                // SAFETY: the library is the vendor's driver, and the types follow its header.
                let open = || unsafe {
                    let library = libloading::Library::new(crate::process::driver_path($file))?;
                    Ok(Api { $($name: *library.get(stringify!($name))?,)* _library: library })
                };
                let describe = |error: libloading::Error| {
                    DriverError::new(std::error::Error::source(&error).unwrap_or(&error))
                };
                API.get_or_init(|| open().map_err(describe)).as_ref().map_err(Clone::clone)
            }
        }
    };
}
pub(super) use driver_functions;

/// Text from a driver, which ends at its first NUL.
pub fn text(bytes: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
    String::from_utf8_lossy(text).trim().to_owned()
}

pub fn c_options(options: &str) -> CString {
    CString::new(options.replace('\0', " ")).unwrap_or_default()
}
