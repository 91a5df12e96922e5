//! Modules that are written here record by record, so that no toolchain is needed.

use crate::codes::{self, block, constant, function, identification, metadata, module, ty};
use crate::stream::StreamWriter;
use crate::{Constant, Error, Graph, Keep, Layout, Module, Slicer, Subset, Value};

const LLVM: &str = "LLVM23.1.0";
const INTEL: &str = "Intel.oneAPI.DPCPP.Compiler_2026.2.0";
const VOID_FUNCTION: u64 = 1;
const FOUR_INTEGERS: u64 = 3;
const BYTE: u64 = 4;

/// `rest` writes what follows the types. The string table is `abc`.
fn file(producer: &str, version: u64, rest: impl FnOnce(&mut StreamWriter)) -> Vec<u8> {
    let mut stream = StreamWriter::default();
    stream.start_file();
    stream.enter(block::IDENTIFICATION);
    stream.text_record(identification::STRING, &[], producer.as_bytes());
    stream.leave();
    stream.enter(block::MODULE);
    stream.record(module::VERSION, [version]);
    stream.text_record(module::TRIPLE, &[], b"nvptx64-nvidia-cuda");
    stream.enter(block::TYPE);
    stream.record(ty::VOID, []);
    stream.record(ty::FUNCTION, [0, 0]);
    stream.record(ty::INTEGER, [32]);
    stream.record(ty::VECTOR, [4, 2]);
    stream.record(ty::BYTE, [16]);
    stream.leave();
    rest(&mut stream);
    stream.leave();
    if version == codes::MODULE_VERSION {
        stream.enter(block::STRTAB);
        stream.blob_record(codes::SOLE_RECORD, &[], [&b"abc"[..]].into_iter());
        stream.leave();
    }
    stream.finish().to_vec()
}

fn parse(producer: &str, rest: impl FnOnce(&mut StreamWriter)) -> Result<Module, Error> {
    Module::parse(&file(producer, codes::MODULE_VERSION, rest))
}

/// A function whose name is one letter of the string table. `last` follows the partition.
fn declare(stream: &mut StreamWriter, letter: u64, is_defined: bool, last: &[u64]) {
    let mut fields = vec![letter, 1, VOID_FUNCTION, 0, u64::from(!is_defined)];
    fields.resize(21, 0);
    stream.record(module::FUNCTION, [&fields, last].concat());
}

/// A body that calls the function which is `distance` back from the end of the symbols.
fn body(stream: &mut StreamWriter, distance: Option<u64>) {
    stream.enter(block::FUNCTION);
    stream.record(function::DECLAREBLOCKS, [1]);
    if let Some(callee) = distance {
        stream.record(function::CALL, [0, codes::call_flag::EXPLICIT_TYPE, VOID_FUNCTION, callee]);
    }
    stream.record(function::RET, []);
    stream.leave();
}

/// `a` calls `c`, and `b` calls nothing.
fn three_functions(stream: &mut StreamWriter) {
    (0..3).for_each(|letter| declare(stream, letter, true, &[5]));
    [Some(1), None, None].into_iter().for_each(|callee| body(stream, callee));
}

fn cause(outcome: Result<Module, Error>) -> String {
    match outcome.err().expect("the module is refused") {
        Error::Unsupported(what) => format!("unsupported: {what}"),
        other => other.to_string(),
    }
}

#[test]
fn a_subset_keeps_its_calls_under_new_numbers() {
    let whole = parse(LLVM, three_functions).unwrap();
    let symbols = ["a", "c"].map(|name| (whole.find_symbol(name).unwrap(), Keep::AsIs)).into();
    let slicer = Slicer::new(&whole);
    let part = Module::parse(slicer.writer().write(&Subset { symbols, ..Subset::default() }));
    let part = part.unwrap();
    assert_eq!(part.symbols().map(|id| part.name(id)).collect::<Vec<_>>(), ["a", "c"]);
    let [caller, callee] = ["a", "c"].map(|name| part.find_symbol(name).unwrap());
    assert_eq!(Graph::new(&part).uses(caller), [callee]);
}

#[test]
fn writing_is_a_fixed_point_and_no_prefix_is_a_module() {
    let written = parse(LLVM, three_functions).unwrap().to_bytes();
    assert_eq!(Module::parse(&written).unwrap().to_bytes(), written);
    for length in codes::MAGIC.len()..written.len() {
        assert!(cause(Module::parse(&written[..length])).starts_with("damaged"), "{length}");
    }
}

#[test]
fn an_operand_of_unknown_meaning_is_refused_by_its_place() {
    let extra = cause(parse(LLVM, |stream| declare(stream, 0, false, &[0, 0])));
    assert!(extra.starts_with("unsupported: an unknown operand after `preferred_alignment`"));
    let partitioned = cause(parse(LLVM, |stream| {
        stream.record(module::ALIAS, [0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2]);
    }));
    assert!(partitioned.starts_with("unsupported: an operand of unknown meaning"));
}

#[test]
fn the_list_of_guids_has_another_number_in_intels_compiler() {
    for (producer, own, other) in [(LLVM, 20, 21), (INTEL, 21, 20)] {
        let read = parse(producer, |stream| stream.record(own, [7, 9])).unwrap();
        assert_eq!(Module::parse(&read.to_bytes()).unwrap().preamble, [(own, Vec::new())]);
        let refused = cause(parse(producer, |stream| stream.record(other, [7, 9])));
        assert!(refused.starts_with(&format!("unsupported: unknown module record {other}")));
    }
}

#[test]
fn every_fragment_of_module_assembly_is_kept_with_its_properties() {
    let records = [(module::ASM, "a"), (module::ASM_PROPERTY, "key\0value"), (module::ASM, "b")];
    let read = parse(LLVM, |stream| {
        records.iter().for_each(|(code, text)| stream.text_record(*code, &[], text.as_bytes()));
    });
    let again = Module::parse(&read.unwrap().to_bytes()).unwrap();
    assert_eq!(again.preamble, records.map(|(code, text)| (code, text.into())));
}

#[test]
fn a_basic_type_refers_to_its_file_and_scope() {
    let basic_type = |scope| {
        parse(LLVM, |stream| {
            stream.enter(block::METADATA);
            stream.record(metadata::NODE, []);
            stream.record(metadata::BASIC_TYPE, [2, 36, 0, 0, 0, 5, 0, 0, 0, 1, 700, scope]);
            stream.leave();
        })
    };
    assert!(basic_type(1).is_ok());
    assert!(cause(basic_type(3)).ends_with("undefined metadata"));
}

#[test]
fn a_number_of_vector_type_fills_every_lane() {
    let read = parse(LLVM, |stream| {
        stream.record(module::GLOBALVAR, [0, 1, FOUR_INTEGERS, 2, 3, 0, 0, 0]);
        stream.record(module::GLOBALVAR, [1, 1, BYTE, 2, 0, 0, 0, 0]);
        stream.enter(block::CONSTANTS);
        stream.record(constant::SETTYPE, [FOUR_INTEGERS]);
        stream.record(constant::INTEGER, [3]);
        stream.leave();
    })
    .unwrap();
    let [vector, byte] = ["a", "b"].map(|name| read.find_symbol(name).unwrap());
    let Some(Value::Constant(id)) = read.initializer(vector) else { panic!("no initializer") };
    assert_eq!(read.constant(id), Constant::Data(vec![u32::MAX.into(); 4]));
    assert_eq!(Layout::new(&read).size(read.symbol_type(byte)), Some(2));
}

#[test]
fn valid_bitcode_of_another_age_is_never_called_damaged() {
    let first_version = file("LLVM3.8.0", 1, |_| {});
    assert!(cause(Module::parse(&first_version)).starts_with("unsupported: version 1 of"));
    assert_eq!(Module::parse_emptied(&first_version).unwrap().triple(), "nvptx64-nvidia-cuda");

    let short_record = |stream: &mut StreamWriter| {
        stream.record(module::FUNCTION, [0, 1, VOID_FUNCTION, 0, 1, 0, 0, 0, 0, 0]);
    };
    assert!(cause(parse(LLVM, short_record)).starts_with("damaged"));
    for producer in ["LLVM5.0.0", "LLVM24.0.0git", "Intel.oneAPI.DPCPP.Compiler_2027.0.0"] {
        assert!(cause(parse(producer, short_record)).starts_with("unsupported"), "{producer}");
    }
    let wrapped = [&codes::WRAPPER_MAGIC[..], &[0; 16], &first_version].concat();
    assert!(cause(Module::parse(&wrapped)).starts_with("unsupported"));
}
