//! Finds the known target that a new name may be a slip for.
//!
//! Any name makes a new target, so a slip would otherwise leave the intended one unchanged in
//! silence. New products have names close to old ones too, so the more an entry looks like the
//! definition of a product, the plainer the slip must be.

use fatlink_image_format::words::slips;

use crate::config::lookup_key;
use crate::entry::NamedEntry;
use crate::resolve::is_group;

pub(crate) fn intended_name<'a>(
    NamedEntry { name, entry, .. }: &NamedEntry,
    known_names: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    if is_group(name) || entry.architecture.is_some() || entry.ip_versions.is_some() {
        return None;
    }
    let name = lookup_key(name);
    let is_derived = !entry.extends.is_empty();
    let doubt = |known: &str| {
        let known = lookup_key(known);
        let unprefixed = known.split_once("_gpu_").map(|(_, product)| product);
        if appearance(&known) == appearance(&name)
            || (!is_derived
                && unprefixed.is_some_and(|product| appearance(product) == appearance(&name)))
        {
            return Some(0);
        }
        if known.len().abs_diff(name.len()) > 2 {
            return None;
        }
        let edits = slips(&known, &name);
        let letters = |text: &str| text.replace(|character: char| character.is_ascii_digit(), "");
        let is_renumbered = letters(&known) == letters(&name);
        let changed = known.chars().zip(name.chars()).filter(|(own, typed)| own != typed).count();
        let is_swapped = edits == 1 && known.len() == name.len() && changed == 2;
        let is_slip = match (is_derived, entry.aspects.is_some()) {
            (true, _) => is_swapped && !is_renumbered,
            (false, true) => edits == 1 && !is_renumbered,
            (false, false) => edits <= (name.len() / 4).min(2),
        };
        is_slip.then_some(2 * edits - usize::from(is_swapped))
    };
    let candidates = known_names.filter_map(|known| Some((doubt(known)?, known)));
    candidates.min_by_key(|(doubt, _)| *doubt).map(|(_, known)| known)
}

/// A name without separators and doubled letters, and with characters that look alike made equal.
fn appearance(name: &str) -> Vec<char> {
    let mut characters: Vec<_> = name.chars().filter(char::is_ascii_alphanumeric).collect();
    characters.dedup_by(|next, last| next == last && next.is_ascii_alphabetic());
    let plain = |character| match character {
        'l' | 'i' => '1',
        'o' => '0',
        other => other,
    };
    characters.into_iter().map(plain).collect()
}
