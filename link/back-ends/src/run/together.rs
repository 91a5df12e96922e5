//! Several actions in one run of their tool. Each still has its own key, output and messages.

use std::time::Instant;

use super::{Finished, Origin, Runner, Usage, local};
use crate::ocloc::batch;
use crate::{Action, ActionOutput, Failure, Messages};

impl Action {
    pub(crate) fn can_run_with(&self, other: &Self) -> bool {
        batch::can_join(&self.command, &other.command) && self.inputs == other.inputs
    }
}

impl Runner {
    /// For actions that can run with the first. If the joint run is not plainly good, each runs
    /// alone, and so fails in its own words.
    pub(crate) fn run_together(&self, actions: &[Action]) -> Vec<Result<Finished, Failure>> {
        match self.try_together(actions) {
            Some(outcomes) => outcomes.into_iter().map(Ok).collect(),
            None => actions.iter().map(|action| self.run_locally(action)).collect(),
        }
    }

    fn try_together(&self, actions: &[Action]) -> Option<Vec<Finished>> {
        let [first, _, ..] = actions else { return None };
        let (start, commands) =
            (Instant::now(), Vec::from_iter(actions.iter().map(|action| &action.command)));
        let joint = Action { command: batch::joined(&commands)?, ..first.clone() };
        let run = local::run(&joint, self.description_for_run(first).as_deref(), false).ok()?;
        let names = joint.names();
        let [stdout, stderr] = run.output.messages.naming(&names);
        let (files, texts) =
            (batch::outputs(&commands, &run.output.file)?, batch::messages(&commands, &stdout)?);
        if !stderr.is_empty() {
            return None;
        }
        // The timeline shows the whole run under its first action.
        let mut cost = Some((start, run.usage));
        let finish = |((action, file), text): ((&Action, &[u8]), _)| {
            let output = ActionOutput {
                file: file.to_vec().into(),
                messages: Messages::new(text, Vec::new(), &names),
            };
            if run.is_reusable {
                self.publish(action, &output);
            }
            let (start, usage) = cost.take().unwrap_or_else(|| (Instant::now(), Usage::default()));
            self.finish(action, start, output, Origin::LocalRun, usage)
        };
        Some(actions.iter().zip(files).zip(texts).map(finish).collect())
    }
}
