// Stands in for hfield.wgsl in a model without height fields.

fn merge_shares(is_share: bool) {}
