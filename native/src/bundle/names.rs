//! What the map server makes of a name that a client asks for.

use std::borrow::Cow;

use super::certificate::Names;

const LONGEST_NAME: usize = 255;
const LONGEST_LABEL: usize = 63;

/// The name as a browser asks for it: in lower case, and without a final dot.
pub fn as_asked(name: &[u8]) -> Cow<'_, [u8]> {
    let name = name.strip_suffix(b".").filter(|rest| !rest.is_empty()).unwrap_or(name);
    if name.iter().any(u8::is_ascii_uppercase) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}

/// The map server takes a leading `*.` off a query, and then a leading `www.`.
fn without_prefixes(query: &[u8]) -> &[u8] {
    without(without(query, b"*."), b"www.")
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

/// Adds the domain that a browser's query for each name becomes. Names stay sorted and distinct.
pub fn add_looked_up(names: &mut Names) {
    let mut forms = Vec::new();
    for name in names.iter() {
        let asked = as_asked(name);
        let form = without_prefixes(&asked);
        if form != name.as_ref() && !contains(names, form) {
            forms.push(Cow::Owned(form.to_vec()));
        }
    }
    if !forms.is_empty() {
        names.append(&mut forms);
        names.sort_unstable();
        names.dedup();
    }
}

/// Whether a browser's query for one of these sorted names is answered with one of them.
pub fn is_findable(linked: &Names) -> bool {
    linked.iter().any(|name| {
        let asked = as_asked(name);
        is_host_name(&asked) && contains(linked, without_prefixes(&asked))
    })
}

fn contains(sorted: &Names, name: &[u8]) -> bool {
    sorted.binary_search_by(|each| each.as_ref().cmp(name)).is_ok()
}
