//! Coalescing: a domain's certificates and all their ancestors, unique, sorted and joined.

use foldhash::HashMap;

use crate::id::{Id, words};

/// A stored certificate or policy, with its domain's number.
pub struct Link<'a> {
    pub domain: usize,
    pub id: &'a Id,
    pub parent: &'a Id,
}

struct Ancestor<'a> {
    parent: &'a Id,
    /// The last domain that took it. So each takes it once, also where parents form a loop.
    taken_by: Option<usize>,
}

/// Hands `emit` the ids of domains 0 to `count - 1`, with any that they already hold.
///
/// `parents` has the stored ancestors, each with its own parent.
pub fn coalesce(
    count: usize,
    mut links: Vec<Link>,
    parents: &[(Id, Id)],
    held: &[&[Id]],
    mut emit: impl FnMut(&[u8]),
) {
    let mut ancestors: HashMap<&Id, Ancestor> =
        parents.iter().map(|(id, parent)| (id, Ancestor { parent, taken_by: None })).collect();
    links.sort_unstable_by_key(|link| link.domain);
    let (mut links, mut members) = (links.into_iter().peekable(), Vec::<Id>::new());
    for domain in 0..count {
        members.clear();
        members.extend(held.get(domain).copied().unwrap_or_default());
        while let Some(link) = links.next_if(|link| link.domain == domain) {
            members.push(*link.id);
            let mut id = link.parent;
            while let Some(ancestor) = ancestors.get_mut(id)
                && ancestor.taken_by.replace(domain) != Some(domain)
            {
                members.push(*id);
                id = ancestor.parent;
            }
        }
        // This sort is quick on a long list that is mostly in order, as held ids are.
        members.sort_by_key(words);
        members.dedup();
        emit(members.as_flattened());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_of_parents_ends_for_each_domain() {
        let [a, b, leaf] = [[1; 32], [2; 32], [3; 32]];
        let links = [2, 0].map(|domain| Link { domain, id: &leaf, parent: &b });
        let mut found = Vec::new();
        coalesce(3, links.into(), &[(a, b), (b, a)], &[], |ids| found.push(ids.to_vec()));
        let all = [a, b, leaf].concat();
        assert_eq!(found, [all.clone(), vec![], all]);
    }
}
