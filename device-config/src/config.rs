//! The table of targets: the built-in file, further layers, and every way to look an entry up.

use std::collections::HashMap;

use crate::diagnostic::{self, Diagnostic, Place, Problem};
use crate::entry::{NamedEntry, read_entries};
use crate::near_miss::intended_name;
use crate::resolve::{is_group, last_of_each, resolve};
use crate::{Device, Family, IpVersion, yaml};

#[derive(Clone, Debug)]
pub struct DeviceConfig {
    devices: Vec<Device>,
    /// By the lookup key of every name and alias.
    by_name: HashMap<String, usize>,
    by_version: HashMap<IpVersion, usize>,
}

/// Case and the choice between `-` and `_` do not tell names apart.
pub(crate) fn lookup_key(name: &str) -> String {
    name.chars()
        .map(|letter| if letter == '-' { '_' } else { letter.to_ascii_lowercase() })
        .collect()
}

impl DeviceConfig {
    pub fn builtin() -> Self {
        let mut config =
            Self { devices: Vec::new(), by_name: HashMap::new(), by_version: HashMap::new() };
        let loaded = config.layer("devices.yaml", include_bytes!("../devices.yaml"));
        loaded.expect("the built-in table is valid");
        config
    }

    /// Adds a file's entries and updates, and returns its warnings. `file` is only for messages.
    /// After an error the table is as it was.
    pub fn layer(&mut self, file: &str, bytes: &[u8]) -> Result<Vec<Diagnostic>, Diagnostic> {
        let mut warnings = Vec::new();
        *self =
            self.with_layer(file, bytes, &mut warnings).map_err(|problem| problem.in_file(file))?;
        Ok(warnings.into_iter().map(|problem| problem.in_file(file)).collect())
    }

    fn with_layer(
        &self,
        file: &str,
        bytes: &[u8],
        warnings: &mut Vec<Problem>,
    ) -> diagnostic::Result<Self> {
        let entries = last_of_each(read_entries(&yaml::parse(bytes)?)?, self, warnings);
        if entries.is_empty() {
            warnings.push(Place::START.problem("the file has no entries"));
        }
        warnings.extend(entries.iter().filter_map(|named| self.suspect_name(named)));
        let devices = resolve(file, &entries, self)?;
        let mut layered = self.clone();
        let targets = entries.iter().zip(devices).filter(|(named, _)| !is_group(&named.name));
        let placed: Vec<_> = targets.map(|(named, device)| (named, layered.put(device))).collect();
        let mut claimed = HashMap::new();
        for (named, index) in placed {
            layered.claim_aliases(named, index)?;
            layered.claim_versions(named, index, &mut claimed)?;
        }
        Ok(layered)
    }

    fn suspect_name(&self, named: &NamedEntry) -> Option<Problem> {
        let name = &named.name;
        if self.find_exactly(name).is_some() {
            return None;
        }
        let meant = intended_name(named, self.names())?;
        Some(named.place.problem(format!("`{name}` makes a new target; did you mean `{meant}`?")))
    }

    pub(crate) fn add_alias(&mut self, key: String, target: &str) {
        self.by_name.insert(key, self.by_name[&lookup_key(target)]);
    }

    pub(crate) fn put(&mut self, device: Device) -> usize {
        let index = *self.by_name.entry(lookup_key(&device.name)).or_insert(self.devices.len());
        if index == self.devices.len() {
            self.devices.push(device);
        } else {
            self.devices[index] = device;
        }
        index
    }

    fn claim_aliases(&mut self, named: &NamedEntry, index: usize) -> diagnostic::Result<()> {
        for (alias, place) in named.entry.aliases.iter().flatten() {
            let owner = *self.by_name.entry(lookup_key(alias)).or_insert(index);
            if owner != index {
                let owner = &self.devices[owner].name;
                return Err(place.problem(format!("the alias `{alias}` already names `{owner}`")));
            }
        }
        Ok(())
    }

    /// A later file may give a version to another target; one file may not give it to two.
    fn claim_versions(
        &mut self,
        named: &NamedEntry,
        index: usize,
        claimed: &mut HashMap<IpVersion, usize>,
    ) -> diagnostic::Result<()> {
        for &version in &self.devices[index].ip_versions {
            self.by_version.entry(version).or_insert(index);
        }
        for &(version, place) in named.entry.ip_versions.iter().flatten() {
            if let Some(owner) = claimed.insert(version, index).filter(|&owner| owner != index) {
                let owner = &self.devices[owner].name;
                return Err(
                    place.problem(format!("IP version {version} also belongs to `{owner}`"))
                );
            }
            self.by_version.insert(version, index);
        }
        Ok(())
    }

    /// The built-in targets in the table's order, then those that files added.
    pub fn iter(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let names =
            self.iter().flat_map(|device| std::iter::once(&device.name).chain(&device.aliases));
        names.map(String::as_str)
    }

    pub(crate) fn by_lookup_key(&self, key: &str) -> Option<&Device> {
        self.by_name.get(key).map(|&index| &self.devices[index])
    }

    pub(crate) fn owner_of(&self, version: IpVersion) -> Option<&Device> {
        let device = &self.devices[*self.by_version.get(&version)?];
        // An update may since have taken the version away.
        device.ip_versions.contains(&version).then_some(device)
    }

    /// The smallest limit on argument bytes that any entry of the family states.
    pub fn smallest_argument_limit(&self, family: Family) -> Option<u32> {
        self.iter()
            .filter(|device| device.family() == family)
            .filter_map(|device| device.max_argument_bytes)
            .min()
    }
}
