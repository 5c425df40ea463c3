//! What the map server makes of a name that a client asks for.

use std::borrow::Cow;

use super::certificate::Names;

const LONGEST_NAME: usize = 255;
const LONGEST_LABEL: usize = 63;

/// The name without a leading `*.`, and then without a leading `www.`.
fn looked_up(name: &[u8]) -> &[u8] {
    without(without(name, b"*."), b"www.")
}

fn without<'a>(name: &'a [u8], start: &[u8]) -> &'a [u8] {
    name.strip_prefix(start).filter(|rest| !rest.is_empty()).unwrap_or(name)
}

fn is_host_name(name: &[u8]) -> bool {
    name.len() <= LONGEST_NAME && without(name, b"*.").split(|&byte| byte == b'.').all(is_label)
}

fn is_label(label: &[u8]) -> bool {
    (1..=LONGEST_LABEL).contains(&label.len())
        && !label.starts_with(b"-")
        && !label.ends_with(b"-")
        && label.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// The names stay sorted and distinct.
pub fn add_looked_up(names: &mut Names) {
    for index in 0..names.len() {
        if looked_up(&names[index]).len() < names[index].len() {
            names.push(match &names[index] {
                Cow::Borrowed(name) => looked_up(name).into(),
                Cow::Owned(name) => looked_up(name).to_vec().into(),
            });
        }
    }
    names.sort_unstable();
    names.dedup();
}

/// Whether a query for one of these sorted names is answered with one of them.
pub fn is_findable(linked: &Names) -> bool {
    linked.iter().any(|name| {
        let asked = looked_up(name);
        (asked.len() == name.len() || linked.binary_search(&asked.into()).is_ok())
            && is_host_name(name)
    })
}
