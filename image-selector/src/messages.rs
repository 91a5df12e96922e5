//! The errors and reports about one query, which name its kernel and device.

use fatlink_catalog::rules::{Choice, Plan, Question};
use fatlink_catalog::{Cause, Error, ErrorKind, Reason};
use fatlink_device_config::Unmet;
use fatlink_image_format::demangle;
use fatlink_report::reason::{device_name, full, requirement};

fn subject(question: Question) -> String {
    question
        .kernel
        .map_or_else(|| "The code".to_owned(), |kernel| format!("Kernel {}", demangle(kernel)))
}

fn error(question: Question, kind: ErrorKind, predicate: &str) -> Error {
    let message = format!("{} {predicate}", subject(question));
    Error::new(kind, message).about(question.kernel, Some(question.device.name()))
}

/// For a kernel that has no plan. `notes` are further clauses.
pub fn no_image(question: Question, targets_present: Vec<String>, notes: &str) -> Error {
    let reason = Reason { targets_present, ..Cause::NoImage.into() };
    error(question, ErrorKind::NoImage, &(full(&reason, question.device) + notes))
}

pub fn refusal(question: Question, plan: &Plan) -> Error {
    refused_for(question, question.reason(plan, None))
}

/// For a kernel whose image loads.
pub fn unlaunchable(question: Question, plan: &Plan, unmet: &[Unmet]) -> Error {
    let cause = Cause::Unmet(unmet.to_vec());
    refused_for(question, Reason { cause, ..question.reason(plan, None) })
}

fn refused_for(question: Question, reason: Reason) -> Error {
    let (kind, unmet) = match &reason.cause {
        Cause::RefusedByDriver => (ErrorKind::Driver, Vec::new()),
        Cause::Unmet(unmet) => (ErrorKind::Unsupported, unmet.iter().map(requirement).collect()),
        _ => (ErrorKind::NoImage, Vec::new()),
    };
    error(question, kind, &full(&reason, question.device)).with_unmet(unmet)
}

pub fn forbidden(question: Question, plan: &Plan, choice: &Choice) -> Error {
    let device = device_name(question.device);
    let reason = full(&question.reason(plan, Some(choice)), question.device);
    let predicate =
        format!("cannot run on {device}, because the fallback is forbidden: it needs {reason}");
    error(question, ErrorKind::FallbackForbidden, &predicate)
}

pub fn chosen(question: Question, plan: &Plan, choice: &Choice) -> String {
    let reason = full(&question.reason(plan, Some(choice)), question.device);
    format!("{} on {}: {reason}", subject(question), device_name(question.device))
}
