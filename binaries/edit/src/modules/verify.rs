//! Holds the modules of the copy, as any reader finds them, against those of the input.

use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::fatbin::Member;
use fatlink_image_format::module::{Container, Module};
use fatlink_image_format::offload_bundle::Bundle;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::{Pin, Repacked};
use crate::error::Result;
use crate::verify::{self, HostFile, ensure};

pub fn copy(
    input: HostFile,
    copy: HostFile,
    repacked: &[Repacked],
    found: &[Module],
    refilled: &FxHashSet<usize>,
) -> Result<()> {
    let (wanted, number) = (repacked.len(), found.len());
    ensure(number == wanted, || format!("it has {number} modules, not {wanted}"))?;
    if refilled.is_empty() {
        verify::host(input, copy)?;
    } else {
        let [old, new] = [ElfLayout::parse(input.source)?, ElfLayout::parse(copy.source)?];
        verify::same_host([input.source, copy.source], [&old, &new], refilled)?;
        for (number, (Repacked { module, pin, .. }, copied)) in
            repacked.iter().zip(found).enumerate()
        {
            let records = module.records.iter().map(|&slot| old.address_of(slot));
            let is_reached = records.eq(copied.records.iter().map(|&slot| new.address_of(slot)))
                && (*pin == Pin::Free
                    || old.address_of(module.offset) == new.address_of(copied.offset));
            ensure(is_reached, || format!("module {number} is not where host code expects it"))?;
        }
    }
    repacked.par_iter().zip(found).enumerate().try_for_each(|(number, (repacked, new))| {
        let old = repacked.module;
        let is_same = (old.role, old.records.len()) == (new.role, new.records.len())
            && match (&old.container, &new.container) {
                (Container::Fatbin(old), Container::Fatbin(new)) => {
                    are_kept(&old.members, &repacked.kept, &new.members, same_member)
                }
                (Container::Bundle(old), Container::Bundle(new)) => {
                    same_bundle(old, &repacked.kept, new)
                }
                _ => false,
            };
        input.source.release(old.bytes());
        copy.source.release(new.bytes());
        ensure(is_same, || format!("module {number} has other code"))
    })
}

fn are_kept<T>(old: &[T], kept: &[bool], new: &[T], is_same: impl Fn(&T, &T) -> bool) -> bool {
    let mut old = old.iter().zip(kept).filter(|(_, stays)| **stays).map(|(member, _)| member);
    new.iter().all(|new| old.next().is_some_and(|old| is_same(old, new))) && old.next().is_none()
}

fn same_member(old: &Member, new: &Member) -> bool {
    old.bytes == new.bytes
        || (old.kind, old.arch, old.options()) == (new.kind, new.arch, new.options())
            && old.packing.is_none()
            && new.code().is_ok_and(|code| *code == *old.payload())
}

fn same_bundle(old: &Bundle, kept: &[bool], new: &Bundle) -> bool {
    if old.bytes == new.bytes {
        return !kept.contains(&false);
    }
    let (Ok(before), Ok(after)) = (old.plain(), new.plain()) else { return false };
    are_kept(&old.entries, kept, &new.entries, |old, new| {
        old.id == new.id && before[old.range.clone()] == after[new.range.clone()]
    })
}
