//! The run-time library, `fatlink select` and the interposer.

mod agreement;
mod c_library;
mod command;
mod constants;
mod cost;
mod coverage;
mod cuda;
mod interposer;
mod level_zero;
mod made_up;
mod opencl;
mod queries;
mod rules;
mod runtime_2026;
mod support;
mod surface;
mod verdicts;
