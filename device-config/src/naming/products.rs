//! GPUs under the names that their owners know.

use fatlink_image_format::words::slips;

use crate::{Device, DeviceConfig, UnknownTarget};

/// Case and the kind of separator do not tell names apart.
fn words(name: &str) -> Vec<String> {
    name.split([' ', '-', '_']).map(str::to_lowercase).collect()
}

impl DeviceConfig {
    /// As [`Self::get`], and also by a product or its model: `Arc B580`, `arc-b580` or `B580`.
    pub fn target_or_product(&self, name: &str) -> Result<&Device, UnknownTarget> {
        if let Some(device) = self.find(name).or_else(|| self.by_product(name)) {
            return Ok(device);
        }
        match self.mistyped_product(name) {
            Some(nearest) => {
                Err(UnknownTarget { name: name.to_owned(), nearest: nearest.to_owned() })
            }
            None => self.get(name),
        }
    }

    fn products(&self) -> impl Iterator<Item = (&str, &Device)> {
        self.iter()
            .flat_map(|device| device.products.iter().map(move |name| (name.as_str(), device)))
    }

    fn by_product(&self, name: &str) -> Option<&Device> {
        let wanted = words(name);
        let is_model =
            name.len() > 3 && name.contains(|character: char| character.is_ascii_digit());
        let whole = self.products().find(|(product, _)| words(product) == wanted);
        let by_model =
            || self.products().find(|(product, _)| is_model && words(product).ends_with(&wanted));
        whole.or_else(by_model).map(|(_, device)| device)
    }

    /// The product that `name` is a slip away from, whole or as its model alone.
    fn mistyped_product(&self, name: &str) -> Option<&str> {
        let typed = words(name).join(" ");
        let forms = self.products().flat_map(|(product, _)| {
            [product, product.rsplit(' ').next().unwrap_or(product)].map(|form| (product, form))
        });
        let (edits, nearest) = forms
            .filter(|(_, form)| form.len().abs_diff(typed.len()) < 3)
            .map(|(product, form)| (slips(&typed, &form.to_lowercase()), product))
            .min_by_key(|(edits, _)| *edits)?;
        (edits * 4 <= typed.len()).then_some(nearest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_product_names_its_device_however_it_is_typed() {
        let config = DeviceConfig::builtin();
        let target = |name| config.target_or_product(name).map(|device| &device.name).ok();
        for (product, device) in config.products() {
            assert_eq!(target(product), Some(&device.name));
        }
        for name in ["b580", "ARC-B580", "Arc B580"] {
            assert_eq!(target(name).unwrap(), "intel_gpu_bmg_g21");
        }
        assert_eq!(["3", "Max", "Arc"].map(target), [None, None, None]);
    }
}
