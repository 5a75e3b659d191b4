//! The filters on labels, which `report` and `view` share.

use std::collections::BTreeMap;

use clap::Args;

use crate::profile::label;
use crate::query::Filter;

#[derive(Args)]
pub struct LabelFilters {
    /// Only this systemd unit; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    unit: Vec<String>,
    /// Only the container whose id starts with this; may be repeated
    #[arg(long, value_name = "ID", help_heading = "Filters")]
    container: Vec<String>,
    /// Only this Kubernetes namespace; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    namespace: Vec<String>,
    /// Only this pod, or the pods of this workload; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    pod: Vec<String>,
    /// Only samples with this label, such as container_name=app or one from pprof.Do; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value, help_heading = "Filters")]
    label: Vec<(String, String)>,
}

impl LabelFilters {
    pub fn filter(&self) -> Filter {
        let by_flag = [
            (label::UNIT, &self.unit),
            (label::CONTAINER, &self.container),
            (label::NAMESPACE, &self.namespace),
            (label::POD, &self.pod),
        ];
        let by_flag = by_flag.iter().flat_map(|&(key, all)| all.iter().map(move |it| (key, it)));
        let mut labels = BTreeMap::<String, Vec<_>>::new();
        for (key, value) in by_flag.chain(self.label.iter().map(|(key, value)| (&**key, value))) {
            labels.entry(key.into()).or_default().push(value.clone());
        }
        Filter { labels, ..Filter::default() }
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() && !value.is_empty() => {
            Ok((key.into(), value.into()))
        }
        _ => Err("give a key and a value, such as container_name=app"),
    }
}
