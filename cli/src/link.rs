//! `fatlink link`, and this binary under the name `clang-linker-wrapper`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use fatlink_back_ends::stock::Program;
use fatlink_back_ends::{Origin, Runner, Slots, Span, children, stock};
use fatlink_device_link::driver::{Ending, Job, LINKER_WRAPPER, Link, Prepared, job_limit};
use fatlink_device_link::flags::wrap::placement;
use fatlink_device_link::shims::{AS_COMPILER, configs_in};
use fatlink_device_link::{Linker, Observer, is_strict_by_variable};

use crate::config::ConfigFiles;
use crate::console::{self, Terminal};
use crate::link_output::{Output, replace_with, wait_for};
use crate::{CommandResult, Error, cache, compile, shims, wrapper};

/// Those of one image, which run in turn anyway.
const FEW_RUNS: usize = 3;
/// Tells the shims of `--strict`.
pub const STRICT: (&str, &str) = ("FATLINK_STRICT", "1");

#[derive(clap::Args)]
pub struct LinkArgs {
    #[command(flatten)]
    run: RunArgs,
    #[arg(long = AS_COMPILER, hide = true)]
    as_compiler: bool,
    /// The compiler and its arguments, as they would be without fatlink
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER ARGS")]
    command: Vec<OsString>,
}

/// What `link` and `bundle` have in common.
#[derive(clap::Args, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct RunArgs {
    /// Run at most this many back ends or passes at once [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Fail if a target would lack some kernel, or a kernel some function
    #[arg(long)]
    pub strict: bool,
    /// Show no progress, and no table of images
    #[arg(short, long)]
    pub quiet: bool,
    /// Say where the time went
    #[arg(long)]
    timings: bool,
    /// Write a timeline for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Say why each back-end run was not in the cache, or each pass of a compile not spared
    #[arg(long)]
    pub explain_misses: bool,
    /// Repeat the warnings of back-end runs that come from the cache
    #[arg(long)]
    cached_warnings: bool,
}

/// The processors and the cache of one link. A signal unwinds the link, and then ends the process.
pub struct Session<'a> {
    pub args: &'a RunArgs,
    pub slots: Slots,
    pub runner: Runner,
    pub terminal: Terminal,
}

impl<'a> Session<'a> {
    /// Call this first of all, as [`Slots::from_environment`] asks.
    pub fn new(args: &'a RunArgs) -> Result<Self> {
        let slots = Slots::from_environment(args.jobs);
        // Splitting keeps to -j as well. Nothing has made the pool yet, so this cannot fail.
        let _ = rayon::ThreadPoolBuilder::new().num_threads(slots.processors()).build_global();
        let terminal = if args.quiet { Terminal::quiet() } else { Terminal::with_progress() };
        let terminal = terminal.with_cached_warnings(args.cached_warnings);
        Ok(Self { args, slots, runner: cache::runner()?.keeping_failed_runs(), terminal })
    }

    pub fn link<T>(
        &self,
        config: &ConfigFiles,
        work: impl FnOnce(Linker) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Self { args, slots, runner, terminal } = self;
        let config = &config.load()?;
        children::watch_for_signals().context("cannot watch for signals")?;
        let outcome = work(Linker { config, runner, slots, observer: terminal });
        children::die_if_interrupted();

        let timeline = runner.timeline();
        let ran_here = |span: &&Span| {
            span.work.as_ref().is_some_and(|work| work.origin == Some(Origin::LocalRun))
        };
        if slots.jobserver_withheld
            && !args.quiet
            && timeline.spans().iter().filter(ran_here).count() > FEW_RUNS
        {
            console::note(
                "make's jobserver cannot be reached, so back ends ran one at a time; start the recipe with +, or give fatlink -j",
            );
        }
        self.report()?;
        outcome
    }

    /// Shows the timeline in the ways that were asked for.
    pub fn report(&self) -> Result<()> {
        let (args, timeline) = (self.args, self.runner.timeline());
        if args.explain_misses {
            timeline.misses().iter().for_each(console::note);
        }
        if args.timings {
            self.terminal.relay(timeline.report().as_bytes());
        }
        if let Some(path) = &args.trace {
            fatlink_files::write(path, timeline.chrome_trace().as_bytes())?;
        }
        Ok(())
    }
}

pub fn link(args: LinkArgs, config: &ConfigFiles) -> CommandResult {
    let command = Job::from_words(args.command).context("no compiler is named")?;
    let inherited = if args.as_compiler { wrapper::inherited_options()? } else { None };
    let mut run = inherited.unwrap_or(args.run);
    run.strict |= is_strict_by_variable();
    let whole = command.expanded().unwrap_or_else(|_| command.clone());
    let output = Output::of(&whole, run.strict, config);
    match Program::of(&command.program) {
        Program::Other => output.run(&mut wrapper::command(&command, &run, config)?),
        Program::PlainDriver => output.run_unchanged(&command),
        Program::SyclDriver => {
            run.jobs = run.jobs.or(job_limit(&whole));
            // A wrapper goes on as it would after the real compiler, which leaves no old output.
            let output = if args.as_compiler { output.removed_on_failure() } else { output };
            drive(&command, &run, config, &output)
        }
    }
}

fn drive(command: &Job, run: &RunArgs, config: &ConfigFiles, output: &Output) -> CommandResult {
    // What is wrong with the cache's settings matters only to a command that uses the cache.
    let session = Session::new(run);
    let timeline = session.as_ref().map(|session| session.runner.timeline());
    let phase = timeline.map(|timeline| timeline.phase("asking the driver"));
    let prepared = Link::prepare(command)?;
    drop(phase);
    if let (Prepared::Other(answer), Ok(session)) = (&prepared, &session)
        && let Some(status) = compile::compile(answer, session)?
    {
        return Ok(status);
    }
    let Prepared::Link(link) = prepared else { return output.run_unchanged(command) };

    // A folder of shims carries its own device configuration.
    let of_shims = command.values("-B").flat_map(|folder| configs_in(folder.as_ref()));
    let config = &ConfigFiles { paths: of_shims.chain(config.paths.clone()).collect() };
    let (session, placement) = (session?, placement()?);
    session.link(config, |linker| {
        output.make(|| {
            match link.run(&linker, run.strict, placement)? {
                Ending::Status(status) => Ok(console::exit_as(command.name(), status)),
                Ending::HandOver(reason) => {
                    announce(&reason)?;
                    // The shims keep placeholders and strict mode, and hand over what they must.
                    let mut compiler = Command::new(&command.program);
                    compiler.arg("-B").arg(shims::folder(None, config)?).args(&command.arguments);
                    wait_for(compiler.envs(run.strict.then_some(STRICT)))
                }
            }
        })
    })
}

pub fn linker_wrapper(arguments: &[OsString], config: &ConfigFiles) -> CommandResult {
    let mut job = Job { program: LINKER_WRAPPER.into(), arguments: arguments.to_vec() };
    let args = RunArgs { jobs: job_limit(&job), ..RunArgs::default() };
    let (session, placement) = (Session::new(&args)?, placement()?);
    let program = stock::find(LINKER_WRAPPER)?;
    job.program = program.clone();
    if let Some(link) = Link::of_linker_wrapper(job)? {
        match session.link(config, |linker| Ok(link.run(&linker, false, placement)?))? {
            Ending::Status(status) => return Ok(console::exit_as("the linker", status)),
            Ending::HandOver(reason) if is_strict_by_variable() => {
                let cause =
                    anyhow!("the link {reason}, and the stock {LINKER_WRAPPER} has no strict mode");
                return Err(cause.into());
            }
            Ending::HandOver(reason) => announce(&reason)?,
        }
    }
    Err(replace_with(stock::command(&program).args(arguments)))
}

fn announce(reason: &str) -> Result<()> {
    if !stock::allows_hand_over() {
        bail!(
            "the link {reason}; that needs the stock tools, and FATLINK_HANDOVER=never forbids it"
        );
    }
    console::note(format_args!("the link {reason}; handing over to the stock tools"));
    Ok(())
}
