//! The exceptions, which keep the libraries' messages.

use fatlink_image_selector::ErrorKind;
use pyo3::exceptions::PyException;
use pyo3::{PyErr, create_exception};

create_exception!(fatlink, Error, PyException, "The base of fatlink's exceptions.");
create_exception!(fatlink, ArgumentError, Error, "A name or a setting is wrong.");
create_exception!(fatlink, DriverError, Error, "A driver failed, or there is no device.");
create_exception!(fatlink, InputError, Error, "A file cannot be read, or is damaged.");

pub fn exception(error: fatlink_image_selector::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::InvalidArgument => ArgumentError::new_err(message),
        ErrorKind::Driver => DriverError::new_err(message),
        ErrorKind::BadInput => InputError::new_err(message),
        _ => Error::new_err(message),
    }
}
