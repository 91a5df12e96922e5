//! The graph, with shell commands as its tools.

use std::sync::{Arc, Barrier, Mutex};

use fatlink_back_ends::{
    Action, ActionOutput, Argument, CommandLine, Folder, Graph, Input, Origin, Remote, RemoteError,
    Runner, Slot, Slots, Tool,
};
use fatlink_store::Key;
use fatlink_tests::Scratch;

use crate::{action, runner};

/// `body` reads `$1` and writes `$2`, and has the scratch folder in `$0`.
fn shell(scratch: &Scratch, body: &str) -> CommandLine {
    let mut arguments =
        vec![Argument::text("-c"), Argument::text(body), Argument::text(scratch.root())];
    arguments.extend([Slot::Input(0), Slot::Output].map(Argument::file));
    CommandLine::new(Tool::new("/bin/sh"), arguments, Folder::Empty)
}

fn input(text: &str) -> Vec<Input> {
    vec![text.as_bytes().to_vec().into()]
}

const COPY: &str = r#"read line < "$1"; echo "$line" >> "$0"/log; echo "$line" > "$2""#;

#[test]
fn equal_actions_run_once_in_a_graph_that_is_filled_twice() {
    let scratch = Scratch::default();
    let (runner, copy, fail) = (runner(&scratch), shell(&scratch, COPY), shell(&scratch, "exit 3"));
    let mut graph = Graph::default();
    let first = graph.add(&copy, input("a\n"), "first");
    assert_eq!(graph.add(&copy, input("a\n"), "the same"), first);
    let failed = graph.add(&fail, vec![first.into()], "failing");
    graph.execute(&runner, &Slots::new(2), |_| {}).unwrap();

    let hit = graph.add(&copy, vec![first.into()], "second");
    let prevented = graph.add(&copy, vec![failed.into()], "prevented");
    assert_eq!(graph.pending(), 2);
    let mut finished = Vec::new();
    graph.execute(&runner, &Slots::new(2), |label| finished.push(label.to_owned())).unwrap();
    assert_eq!(finished, ["second", "prevented"]);
    assert_eq!((&**graph.output(hit).unwrap(), &*scratch.text("log")), (&b"a\n"[..], "a\n"));
    assert!(graph.result(prevented).is_none());
    let failures: Vec<_> =
        graph.failures().map(|(id, it)| (graph.label(id), it.to_string())).collect();
    assert_eq!(failures, [("failing", "sh failed (exit status: 3)".to_owned())]);
}

#[test]
fn the_longest_chain_starts_first() {
    let scratch = Scratch::default();
    let (copy, mut graph) = (shell(&scratch, COPY), Graph::default());
    graph.add(&copy, input("a\n"), "");
    graph.add(&copy, input("large\n"), "");
    let chain = graph.add(&copy, input("two\n"), "");
    graph.add(&copy, vec![chain.into()], "");
    graph.execute(&Runner::default(), &Slots::new(1), |_| {}).unwrap();
    assert_eq!(scratch.text("log"), "two\nlarge\ntwo\na\n");
}

#[test]
fn runs_wait_for_memory_but_one_always_runs() {
    let most_at_once = |memory| {
        let scratch = Scratch::default();
        let slow =
            shell(&scratch, r#"echo + >> "$0"/log; sleep 0.3; echo - >> "$0"/log; echo > "$2""#);
        let (mut graph, mut slots) = (Graph::default(), Slots::new(4));
        for text in ["a", "b", "c"] {
            graph.add(&slow, input(text), "");
        }
        slots.memory = Some(memory);
        graph.execute(&Runner::default(), &slots, |_| {}).unwrap();
        let step = |running: &mut i32, line| {
            *running += if line == "+" { 1 } else { -1 };
            Some(*running)
        };
        scratch.text("log").lines().scan(0, step).max().unwrap()
    };
    assert_eq!([1, 150 << 20, 1 << 30].map(most_at_once), [1, 2, 3]);
}

/// It answers only when all of its places are taken, and does as each input says.
struct Farm {
    all_waiting: Barrier,
    stored: Mutex<Vec<Key>>,
}

impl Remote for Farm {
    fn in_flight(&self) -> usize {
        256
    }

    fn look_up(&self, _: &Key) -> Result<Option<ActionOutput>, RemoteError> {
        self.all_waiting.wait();
        Ok(None)
    }

    fn execute(
        &self,
        _: &Runner,
        action: &Action,
        _: &Key,
    ) -> Result<Option<(ActionOutput, Origin)>, RemoteError> {
        let output = |file: &[u8]| {
            let output = ActionOutput { file: file.to_vec().into(), messages: <_>::default() };
            (output, Origin::RemoteRun)
        };
        match &*action.inputs[0] {
            b"declined\n" => Ok(None),
            b"stump\n" => Ok(Some(output(b"\x7fELF\x02"))),
            b"forbidden\n" => Err(RemoteError("the farm is down".into())),
            other => Ok(Some(output(other))),
        }
    }

    fn store(&self, key: &Key, _: &ActionOutput) {
        self.stored.lock().unwrap().push(*key);
    }
}

#[test]
fn a_remote_has_hundreds_of_actions_in_flight_with_one_local_slot() {
    let scratch = Scratch::default();
    let farm = Arc::new(Farm { all_waiting: Barrier::new(256), stored: Mutex::default() });
    let (runner, copy) = (runner(&scratch).with_remote(farm.clone()), shell(&scratch, COPY));
    let mut graph = Graph::default();
    let texts = ["declined", "stump", "forbidden"].map(String::from).into_iter();
    let texts = texts.chain((3..256).map(|number| number.to_string()));
    let ids: Vec<_> =
        texts.map(|text| graph.add(&copy, input(&format!("{text}\n")), text)).collect();
    graph.execute(&runner, &Slots::new(1), |_| {}).unwrap();

    let origin = |index: usize| Some(graph.result(ids[index])?.as_ref().ok()?.origin);
    let (here, there) = (Some(Origin::LocalRun), Some(Origin::RemoteRun));
    assert_eq!([0, 1, 2, 3, 255].map(origin), [here, here, None, there, there]);
    assert_eq!(&**graph.output(ids[1]).unwrap(), b"stump\n");
    assert_eq!(farm.stored.lock().unwrap().len(), 255);
    assert_eq!(runner.run(&action(&copy, &[b"3\n"])).unwrap().origin, Origin::LocalHit);
}

#[test]
fn the_timeline_gives_a_report_and_a_trace() {
    let scratch = Scratch::default();
    let (runner, slow) = (runner(&scratch), shell(&scratch, r#"sleep 0.2; echo > "$2""#));
    let phase = runner.timeline().phase("back ends");
    let mut graph = Graph::default();
    graph.add(&slow, input("a"), "kernel A");
    graph.add(&slow, input("b"), "kernel B");
    graph.execute(&runner, &Slots::new(2), |_| {}).unwrap();
    runner.run(&action(&slow, &[b"a"])).unwrap();
    drop(phase);

    let report = runner.timeline().report();
    let row = report.lines().find(|line| line.starts_with("sh ")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[1..6], ["1", "0", "0", "2", "0"]);
    assert!(report.contains("\nback ends ") && report.contains(" s, sh on kernel "), "{report}");

    let trace: serde_json::Value = serde_json::from_str(&runner.timeline().chrome_trace()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name| events.iter().find(|event| event["name"] == name).unwrap();
    let [a, b, phase] = ["sh: kernel A", "sh: kernel B", "back ends"].map(named);
    assert!(a["tid"] != b["tid"] && a["dur"].as_u64() >= Some(200_000), "{a} {b}");
    assert!(phase["dur"].as_u64() >= a["dur"].as_u64());
}

#[test]
fn a_miss_is_explained_by_what_changed() {
    let scratch = Scratch::default();
    let tool = scratch.script("compile", "#!/bin/sh\necho code > $2");
    let explain = |option: &str, input: &[u8]| {
        let mut arguments = [Slot::Input(0), Slot::Output].map(Argument::file).to_vec();
        arguments.push(Argument::text(option));
        let runner = runner(&scratch);
        let command = CommandLine::new(Tool::new(&tool), arguments, Folder::Empty);
        runner.run(&action(&command, &[input])).unwrap();
        runner.timeline().misses().concat().replace("compile ran on an image: ", "")
    };
    assert_eq!([explain("-O2", b"a"), explain("-O2", b"a")], ["it was not built before", ""]);
    assert_eq!(explain("-O2", b"b"), "its input changed");
    assert_eq!(explain("-O3", b"b"), "an argument changed (from -O2 to -O3)");
    scratch.script("compile", "#!/bin/sh\necho better code > $2");
    assert_eq!(explain("-O3", b"b"), "the tool changed (compile)");
    runner(&scratch).store().unwrap().clear().unwrap();
    assert_eq!(explain("-O3", b"b"), "nothing changed, but its entry was evicted or damaged");
    assert!(
        explain("-dump", b"b").contains("never cached, as the option -dump involves other files")
    );
}
