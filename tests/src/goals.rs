//! How a benchmark ends: each figure beside its goal, and a failure only past a limit that shows a
//! regression.

use std::process::ExitCode;

#[derive(Default)]
pub struct Goals {
    has_regressed: bool,
}

impl Goals {
    pub fn at_least(&mut self, name: &str, figure: f64, goal: f64, floor: f64) {
        self.judge(name, figure, [goal, floor], |limit| figure >= limit);
    }

    pub fn at_most(&mut self, name: &str, figure: f64, goal: f64, ceiling: f64) {
        self.judge(name, figure, [goal, ceiling], |limit| figure <= limit);
    }

    pub fn finish(self) -> ExitCode {
        if self.has_regressed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    fn judge(
        &mut self,
        name: &str,
        figure: f64,
        [goal, limit]: [f64; 2],
        keeps: impl Fn(f64) -> bool,
    ) {
        let verdict = match (keeps(goal), keeps(limit)) {
            (_, false) => "REGRESSED",
            (true, true) => "met",
            (false, true) => "missed",
        };
        self.has_regressed |= !keeps(limit);
        println!("{name}: {figure:.3} (goal {goal}, limit {limit}), {verdict}");
    }
}
