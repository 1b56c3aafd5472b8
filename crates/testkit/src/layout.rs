//! Pins how messages are encoded. `postcard` goes by position, so reordering a type breaks old peers.

use serde::de::DeserializeOwned;
use serde_reflection::{ContainerFormat, Format, Named, Tracer, TracerConfig, VariantFormat};

/// The fields and variants of some types, and of all that they hold.
pub struct Layout(Tracer);

fn spell(format: &Format) -> String {
    match format {
        Format::TypeName(name) => name.clone(),
        Format::Option(inner) => format!("{}?", spell(inner)),
        Format::Seq(inner) => format!("[{}]", spell(inner)),
        Format::Tuple(all) => tuple(all),
        Format::TupleArray { content, size } => format!("[{}; {size}]", spell(content)),
        other => format!("{other:?}").to_lowercase(),
    }
}

fn tuple(all: &[Format]) -> String {
    format!("({})", Vec::from_iter(all.iter().map(spell)).join(", "))
}

fn fields(all: &[Named<Format>]) -> String {
    let field = |it: &Named<Format>| format!("{}: {}", it.name, spell(&it.value));
    format!("({})", Vec::from_iter(all.iter().map(field)).join(", "))
}

fn variant(Named { name, value }: &Named<VariantFormat>) -> String {
    match value {
        VariantFormat::NewType(inner) => format!("{name}({})", spell(inner)),
        VariantFormat::Tuple(all) => format!("{name}{}", tuple(all)),
        VariantFormat::Struct(all) => format!("{name}{}", fields(all)),
        _ => name.clone(),
    }
}

impl Layout {
    /// That of `T`. Each enum that it holds must be added too.
    pub fn of<T: DeserializeOwned>() -> Self {
        Self(Tracer::new(TracerConfig::default())).and::<T>()
    }

    /// With that of `T`.
    pub fn and<T: DeserializeOwned>(mut self) -> Self {
        self.0.trace_simple_type::<T>().expect("it can be traced");
        self
    }

    /// Panics unless `released` has the same types, one on each line.
    #[track_caller]
    pub fn assert_is(self, released: &str) {
        let line = |(name, format): (String, ContainerFormat)| {
            let body = match format {
                ContainerFormat::UnitStruct => String::new(),
                ContainerFormat::NewTypeStruct(inner) => spell(&inner),
                ContainerFormat::TupleStruct(all) => tuple(&all),
                ContainerFormat::Struct(all) => fields(&all),
                ContainerFormat::Enum(all) => Vec::from_iter(all.values().map(variant)).join(" | "),
            };
            format!("{name} = {body}\n")
        };
        let types = self.0.registry().expect("every enum was added");
        let present = String::from_iter(types.into_iter().map(line));
        assert!(present == released, "the layout is now:\n{present}");
    }
}
