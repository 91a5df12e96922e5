//! Every image of every target: the runs that make its code, how they ended, and its wrapped form.

use std::borrow::Cow;

use fatlink_back_ends::{ActionId, Graph};
use fatlink_device_config::{Device, Family};
use fatlink_offload_wrapper::{Code, Image};
use fatlink_post_link::{Row, Target};

use super::inputs::is_native;
use super::plan::Plan;
use super::split::Piece;
use crate::cache::name_kernels;

/// The stock runtime knows no such target, so it never picks an image with baked constants.
const VARIANT_TARGET: &str = "fatlink_variant";

pub struct Entry<'a> {
    pub device: &'a Device,
    pub piece: &'a Piece,
    jit_options: &'a str,
    pub row: Row,
    /// Empty for a placeholder.
    pub runs: Vec<ActionId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Built,
    Cached,
    LeftOut,
    Failed,
}

/// Adds the runs of all images to `graph`.
pub fn entries<'a>(plan: &'a Plan, graph: &mut Graph) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for target in &plan.targets {
        for piece in &plan.splits[target.split].pieces {
            // A stated target would give a variant the property by which the stock runtime takes it.
            let judge = if piece.is_baked { Target::implied } else { Target::stated };
            let row = judge(plan.config, target.device).row(&piece.properties, &piece.needs);
            let runs = match (row.unmet.is_empty(), piece.is_baked) {
                (true, _) => {
                    let label =
                        format!("{} for {}", name_kernels(&piece.symbols), target.device.name);
                    target.recipe.apply(piece.bitcode.clone(), &label, graph)
                }
                (false, false) => Vec::new(),
                (false, true) => continue,
            };
            let (device, jit_options) = (target.device, &target.jit_options);
            entries.push(Entry { device, piece, jit_options, row, runs });
        }
    }
    entries
}

impl<'a> Entry<'a> {
    pub fn fate(&self, graph: &Graph) -> Fate {
        let from_cache = |&run| Some(graph.result(run)?.as_ref().ok()?.origin.is_hit());
        match self.runs.iter().map(from_cache).collect::<Option<Vec<_>>>() {
            None => Fate::Failed,
            Some(hits) if hits.is_empty() => Fate::LeftOut,
            Some(hits) if hits.contains(&false) => Fate::Built,
            Some(_) => Fate::Cached,
        }
    }

    /// Empty if a run failed.
    pub fn code(&self, graph: &'a Graph) -> Cow<'a, [u8]> {
        match (self.runs.last(), self.device.family()) {
            (Some(&last), _) => graph.output(last).map_or(&[][..], |code| code).into(),
            (None, Family::Nvidia | Family::Amd) => Cow::default(),
            // A program that builds all of its kernels at once can build this.
            (None, _) => fatlink_image_format::empty_spirv_module().into(),
        }
    }

    pub fn image(&self, graph: &'a Graph) -> Image<'a> {
        let target = match self.device {
            _ if self.piece.is_baked => VARIANT_TARGET,
            // Code from a back end of the user's own must not pass for SPIR-V.
            device if device.family() == Family::Spirv && is_native(device) => &device.name,
            device => device.runtime_target(),
        };
        Image {
            compile_options: self.jit_options,
            symbols: self.piece.symbols.clone(),
            properties: self.row.properties.clone(),
            ..Image::new(target, Code::Bytes(self.code(graph)))
        }
    }
}
