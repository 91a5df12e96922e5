//! The parts of a listing that the user asks for.

/// What to show after the summary.
#[derive(Default, PartialEq)]
pub struct Views {
    pub kernels: bool,
    pub requirements: bool,
    pub images: bool,
    pub properties: bool,
    pub spec_constants: bool,
    pub largest: Option<usize>,
}
