//! The module `fatlink._native`. Defaults and conversions are in `fatlink/__init__.py`.

#![cfg(feature = "extension")]

mod coverage;
mod device;
mod error;
mod reports;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        coverage::{Coverage, coverage},
        device::{Device, device, devices, probe},
        error::{ArgumentError, DriverError, Error, InputError},
        reports::{audit, inspect},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
