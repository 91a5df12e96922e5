//! Turns one file's entries into devices: follows `extends`, updates what earlier files said,
//! and infers what names tell.

use std::collections::{HashMap, HashSet};

use fatlink_image_format::AspectId;

use crate::config::lookup_key;
use crate::diagnostic::{Problem, Result, unknown};
use crate::entry::{Entry, NamedEntry};
use crate::{Architecture, Aspects, Device, DeviceConfig, Family, IpVersion, aspect_label};

/// A name with a leading dot is not a target: it holds what other entries of its file share.
pub(crate) fn is_group(name: &str) -> bool {
    name.starts_with('.')
}

/// Gives each entry its target's canonical name, and keeps the last of any that are repeated.
pub(crate) fn last_of_each(
    mut entries: Vec<NamedEntry>,
    earlier: &DeviceConfig,
    warnings: &mut Vec<Problem>,
) -> Vec<NamedEntry> {
    let mut last = HashMap::new();
    for (index, named) in entries.iter_mut().enumerate() {
        if let Some(device) = earlier.find_exactly(&named.name) {
            named.name.clone_from(&device.name);
        }
        if let Some((_, line)) = last.insert(lookup_key(&named.name), (index, named.place.line)) {
            let name = &named.name;
            let message =
                format!("`{name}` is repeated; this entry replaces the one on line {line}");
            warnings.push(named.place.problem(message));
        }
    }
    let wins = |(index, named): &(usize, NamedEntry)| last[&lookup_key(&named.name)].0 == *index;
    entries.into_iter().enumerate().filter(wins).map(|(_, named)| named).collect()
}

#[derive(Clone, Copy)]
enum Parent<'a> {
    InFile(usize),
    Earlier(&'a Device),
}

/// One device for each entry, groups included.
pub(crate) fn resolve(
    file: &str,
    entries: &[NamedEntry],
    earlier: &DeviceConfig,
) -> Result<Vec<Device>> {
    let parents = find_parents(entries, earlier)?;
    let mut devices: Vec<Option<Device>> = vec![None; entries.len()];
    let mut started = vec![false; entries.len()];
    for root in 0..entries.len() {
        let mut path = vec![root];
        while devices[root].is_none()
            && let Some(&index) = path.last()
        {
            started[index] = true;
            let unresolved = |(position, parent): (usize, &Parent<'_>)| match *parent {
                Parent::InFile(other) if devices[other].is_none() => Some((position, other)),
                _ => None,
            };
            match parents[index].iter().enumerate().find_map(unresolved) {
                Some((position, other)) if started[other] => {
                    let place = entries[index].entry.extends[position].1;
                    return Err(place.problem(describe_cycle(entries, &path, other)));
                }
                Some((_, other)) => path.push(other),
                None => {
                    let ready = parents[index].iter().filter_map(|parent| match *parent {
                        Parent::InFile(other) => devices[other].as_ref(),
                        Parent::Earlier(device) => Some(device),
                    });
                    let named = &entries[index];
                    let before = earlier.find_exactly(&named.name);
                    let mut device = build(named, before, &ready.collect::<Vec<_>>())?;
                    // A source does not vouch for what another file makes of its facts.
                    let inherited = parents[index].iter().rev().find_map(|parent| match *parent {
                        Parent::InFile(other) => devices[other].as_ref()?.source.clone(),
                        Parent::Earlier(_) => None,
                    });
                    let own_file = (!is_group(&named.name)).then(|| file.to_owned());
                    device.source = named.entry.source.clone().or(inherited).or(own_file);
                    devices[index] = Some(device);
                    path.pop();
                }
            }
        }
    }
    Ok(devices.into_iter().flatten().collect())
}

fn describe_cycle(entries: &[NamedEntry], path: &[usize], back_to: usize) -> String {
    const SHOWN: usize = 12;
    let members = path.iter().skip_while(|&&index| index != back_to);
    let mut names: Vec<_> = members.map(|&index| entries[index].name.as_str()).collect();
    if names.len() > SHOWN {
        names.splice(SHOWN - 1..names.len() - 1, ["..."]);
    }
    format!("`extends` forms a cycle: {} -> {}", names.join(" -> "), entries[back_to].name)
}

fn find_parents<'a>(
    entries: &[NamedEntry],
    earlier: &'a DeviceConfig,
) -> Result<Vec<Vec<Parent<'a>>>> {
    let mut in_file = HashMap::new();
    for (index, named) in entries.iter().enumerate() {
        for (alias, _) in named.entry.aliases.iter().flatten() {
            in_file.entry(lookup_key(alias)).or_insert(index);
        }
        in_file.insert(lookup_key(&named.name), index);
    }
    let find = |child: usize, name: &str| {
        let before = earlier.find_exactly(name);
        let canonical = before.map_or(name, |device| &device.name);
        match (in_file.get(&lookup_key(canonical)), before) {
            // An entry that extends its own name builds on what earlier files said.
            (Some(&index), Some(device)) if index == child => Some(Parent::Earlier(device)),
            (Some(&index), _) => Some(Parent::InFile(index)),
            (None, before) => before.map(Parent::Earlier),
        }
    };
    let of_entry = |(child, named): (usize, &NamedEntry)| {
        let parents = named.entry.extends.iter().map(|(name, place)| {
            let others = entries
                .iter()
                .map(|other| other.name.as_str())
                .filter(|other| *other != named.name);
            let candidates = others.chain(earlier.names());
            find(child, name).ok_or_else(|| place.problem(unknown("parent", name, candidates)))
        });
        parents.collect()
    };
    entries.iter().enumerate().map(of_entry).collect()
}

const NO_ARCHITECTURE: Architecture = Architecture::Generic(Family::Spirv);

/// From weakest to strongest: the earlier files, each parent in order, the entry itself.
fn build(named: &NamedEntry, before: Option<&Device>, parents: &[&Device]) -> Result<Device> {
    let NamedEntry { name, entry, .. } = named;
    let mut device = before.cloned().unwrap_or_else(|| Device::new(name, NO_ARCHITECTURE));
    device.aspects = aspects(named, std::mem::take(&mut device.aspects), parents)?;

    macro_rules! settle {
        ($($fact:ident),*) => {$(
            let inherited = parents.iter().rev().find(|parent| parent.$fact.is_some());
            if let Some(fact) = entry.$fact.as_ref().or(inherited.map(|parent| &parent.$fact)) {
                device.$fact.clone_from(fact);
            } else if !parents.is_empty() {
                device.$fact = None;
            }
        )*};
    }
    settle!(sub_group_sizes, max_work_group_size, max_work_item_sizes);
    settle!(joint_matrix, max_argument_bytes);

    if before.is_none() {
        identify(&mut device, entry, parents);
    }
    state_identity(&mut device, entry)?;
    Ok(device)
}

fn aspects(named: &NamedEntry, before: Aspects, parents: &[&Device]) -> Result<Aspects> {
    let entry = &named.entry;
    let present = entry.aspects.iter().flatten().map(|&(aspect, _)| (aspect, true));
    let absent = entry.absent_aspects.iter().flatten().map(|&(aspect, _)| (aspect, false));
    let stated: Vec<_> = present.chain(absent).collect();

    let mut aspects = match parents {
        // Upstream's form: the list is all that the device has, unless it says otherwise.
        [] if entry.aspects.is_some() => {
            Aspects { complete: entry.absent_aspects.is_none(), ..Aspects::default() }
        }
        [] => before,
        [first, ..] => first.aspects.clone(),
    };
    for (position, parent) in parents.iter().enumerate().skip(1) {
        let theirs = &parent.aspects;
        let open = |aspect: &&AspectId| stated.iter().all(|(settled, _)| settled != *aspect);
        for other in &parents[..position] {
            let denied = other.aspects.present.intersection(&theirs.absent);
            let mut disputed = denied.chain(other.aspects.absent.intersection(&theirs.present));
            if let Some(&aspect) = disputed.find(open) {
                return Err(entry.extends[position].1.problem(format!(
                    "`{}` and `{}` contradict each other on `{}`; list it in the `aspects` or \
                     `absent-aspects` of `{}`",
                    other.name,
                    parent.name,
                    aspect_label(aspect),
                    named.name,
                )));
            }
        }
        // A parent that says nothing of aspects, such as a group of limits, changes nothing.
        if aspects == Aspects::default() {
            aspects = theirs.clone();
        } else if *theirs != Aspects::default() {
            aspects.present.extend(&theirs.present);
            aspects.absent.extend(&theirs.absent);
            aspects.complete &= theirs.complete;
        }
    }
    for (aspect, present) in stated {
        aspects.set(aspect, present);
    }
    if let Some(open) = entry.may_support_other_aspects {
        aspects.complete = !open;
    }
    Ok(aspects)
}

/// Says what a new target is, and how it is compiled: by its name, or else by its parents.
fn identify(device: &mut Device, entry: &Entry, parents: &[&Device]) {
    let mut of_parents = parents.iter().rev().map(|parent| &parent.architecture);
    let inherited = of_parents.find(|&own| *own != NO_ARCHITECTURE).cloned();
    let by_name =
        if is_group(&device.name) { None } else { Architecture::from_target_name(&device.name) };
    let by_tool = match entry.aot_toolchain.as_deref() {
        Some("ocloc") => Some(Architecture::IntelGpu),
        Some("opencl-aot") => Some(Architecture::Cpu(None)),
        _ => None,
    };
    device.architecture = match (by_name, inherited) {
        (Some(Architecture::Cpu(_)), Some(cpu @ Architecture::Cpu(_))) => cpu,
        (by_name, inherited) => by_name.or(inherited).or(by_tool).unwrap_or(NO_ARCHITECTURE),
    };

    let inherit = |field: fn(&Device) -> &Option<String>, from_groups_only: bool| {
        let parents =
            parents.iter().rev().filter(|parent| !from_groups_only || is_group(&parent.name));
        parents.map(|parent| field(parent)).find_map(Clone::clone)
    };
    // A new Intel GPU that extends an older one must not be compiled as the older one.
    let product = device.intel_product().map(str::to_owned);
    device.aot_toolchain = inherit(|parent| &parent.aot_toolchain, product.is_some());
    device.aot_toolchain_options =
        inherit(|parent| &parent.aot_toolchain_options, product.is_some());
    let Some(product) = product else { return };
    let version = IpVersion::parse(&product);
    device.ip_versions.extend(version);
    let toolchain = device.aot_toolchain.get_or_insert_with(|| "ocloc".to_owned());
    if entry.aot_toolchain.as_ref().unwrap_or(toolchain) == "ocloc" {
        let product = version.map_or(product, |version| version.to_string());
        device.aot_toolchain_options.get_or_insert_with(|| format!("-device {product}"));
    }
}

fn state_identity(device: &mut Device, entry: &Entry) -> Result<()> {
    if let Some(architecture) = &entry.architecture {
        device.architecture = architecture.clone();
    }
    if let Some((stated, place)) = entry.instruction_set {
        let Architecture::Cpu(set) = &mut device.architecture else {
            let name = &device.name;
            let cure = "add `architecture: cpu` if it is one";
            return Err(
                place.problem(format!("`{name}` has an instruction set but is not a CPU; {cure}"))
            );
        };
        *set = stated;
    }
    if let Some(aliases) = &entry.aliases {
        device.aliases.extend(aliases.iter().map(|(alias, _)| alias.clone()));
        let mut seen = HashSet::from([lookup_key(&device.name)]);
        device.aliases.retain(|alias| seen.insert(lookup_key(alias)));
    }
    if let Some(products) = &entry.products {
        device.products.clone_from(products);
    }
    if let Some(versions) = &entry.ip_versions {
        device.ip_versions = versions.iter().map(|&(version, _)| version).collect();
    }
    if let Some(versions) = &entry.compatible_binaries {
        device.compatible_binaries.clone_from(versions);
    }
    if entry.aot_toolchain.is_some() {
        device.aot_toolchain.clone_from(&entry.aot_toolchain);
    }
    if entry.aot_toolchain_options.is_some() {
        device.aot_toolchain_options.clone_from(&entry.aot_toolchain_options);
    }
    Ok(())
}
