//! Lets the stock tool split, and then filters its rows.

use anyhow::Result;
use fatlink_image_format::names;
use fatlink_post_link::{Program, SplitMode, placeholder_for};

use super::PostLink;
use super::publish::{self, Publisher};
use crate::left_out::{LinkFindings, argument_limits};
use crate::messages::Level;
use crate::shims::Caller;
use crate::split::largest_arguments;
use crate::split::stock::StockRun;

/// Other text is a mistake, and gets our own error.
pub fn is_textual_ir(input: &[u8]) -> bool {
    const OPENINGS: [&str; 6] =
        ["; ModuleID", "source_filename", "target ", "define ", "declare ", "@"];
    let start = &input[..input.len().min(1 << 16)];
    let opens_ir = |line: &[u8]| {
        OPENINGS.iter().any(|opening| line.trim_ascii_start().starts_with(opening.as_bytes()))
    };
    !start.contains(&0) && start.split(|&byte| byte == b'\n').any(opens_ir)
}

impl PostLink<'_> {
    pub(super) fn hand_over(&self, reason: &str) -> Result<Vec<u8>> {
        let (flags, survey, caller) = (self.flags, Program::survey(self.input), Caller::default());
        let judges = self.judges(survey.as_ref().and_then(Program::target), &caller)?;
        let limits = argument_limits(judges.iter().copied());
        let (mut words, mut report) = (flags.for_stock.clone(), LinkFindings::default());
        report.split = flags.options.split;
        if !flags.ir_only
            && survey.as_ref().is_some_and(|survey| survey.needs_split_by_kernel(&limits))
        {
            report.split = SplitMode::Kernel;
            words.push("-split=kernel".into());
        }
        let asked_for_target = flags.outputs().iter().any(|output| output.target.is_some());
        if !flags.ir_only && asked_for_target {
            words.extend(["-properties", "-symbols"].map(Into::into));
        }
        let reason = format!("{} {reason}", flags.input().display());
        // Standard input, or a pipe, cannot be read a second time.
        let file = Some(flags.input()).filter(|input| {
            input.is_file()
                && !input.to_string_lossy().starts_with('-')
                && !input.starts_with("/dev")
        });
        let run = StockRun::new(self.input, file, &words, &reason, self.observer)?;
        match survey.as_ref().filter(|program| !program.all_argument_bytes().is_empty()) {
            Some(program) => self.explain.explain(program, self.observer),
            None if flags.explain.is_empty() => {}
            None => {
                self.observer.say(Level::Warning, "-explain finds no kernel that fatlink can read")
            }
        }
        if flags.ir_only {
            return publish::write_module(flags, &run.output);
        }

        let has_properties = run.table()?.has_column(names::PROPERTIES_COLUMN) && !asked_for_target;
        let publisher = Publisher::new(flags, judges, flags.properties || has_properties);
        let images = run.images(survey.as_ref())?;
        let written =
            images.iter().map(|(label, image)| publisher.write_whole(label.clone(), image));
        let written = written.collect::<Result<Vec<_>>>()?;
        publisher.report(&written, &caller, &mut report);
        report.largest_arguments = survey.as_ref().map(largest_arguments).unwrap_or_default();
        // OpenMP's runtime supplies functions that SYCL's does not.
        if let Some(program) = &survey
            && !flags.openmp
        {
            program
                .undefined(&flags.options)
                .iter()
                .for_each(|symbol| report.add_undefined(symbol));
        }
        report.conclude(flags.strict, self.observer)?;
        publisher.commit(written, || Ok(placeholder_for(&images[0].1.bitcode)?))
    }
}
