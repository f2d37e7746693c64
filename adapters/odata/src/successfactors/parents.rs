//! Which sets might be another's parent. The metadata states no joins, so these are guesses that a probe confirms.

use crate::metadata::{EntitySet, Metadata};
use crate::{Parent, Route};

/// Children that no navigation links to their parent: child, parent, and the parent's and the child's property.
const KNOWN: [(&str, &str, &str, &str); 2] = [
    ("WorkflowAllowedActionList", "WfRequest", "wfRequestId", "wfRequestId"),
    ("GoalPlanState", "User", "userId", "userId"),
];

pub fn of(child: &EntitySet, metadata: &Metadata) -> Vec<Parent> {
    let known = KNOWN
        .iter()
        .filter(|(name, ..)| *name == child.name)
        .filter_map(|(_, parent, key, own)| by_filter(child, metadata.set(parent)?, key, own));
    let others = || metadata.sets.iter().filter(|set| set.name != child.name);

    let referenced =
        child.entity.navigations.iter().filter(|navigation| !navigation.many).filter_map(
            |navigation| {
                let parent = others().find(|set| set.entity.name == navigation.target)?;
                let stem = navigation.name.trim_end_matches("Nav");
                parent.entity.key.iter().find_map(|key| {
                    let names = [
                        key.clone(),
                        format!("{stem}{key}"),
                        format!("{}_{key}", parent.name),
                        format!("{stem}Id"),
                        format!("{stem}_id"),
                    ];
                    names.iter().find_map(|own| by_filter(child, parent, key, own))
                })
            },
        );

    // A parent whose key the child's key includes is the likeliest owner.
    let mut holders: Vec<(bool, &EntitySet, &String)> = Vec::new();
    for parent in others() {
        for navigation in parent
            .entity
            .navigations
            .iter()
            .filter(|navigation| navigation.target == child.entity.name)
        {
            let is_owner = parent.entity.key.iter().all(|key| child.entity.key.contains(key));
            holders.push((!is_owner, parent, &navigation.name));
        }
    }
    holders.sort_by_key(|(is_stranger, ..)| *is_stranger);
    let holders = holders.into_iter().map(|(_, parent, navigation)| Parent {
        set: parent.name.clone(),
        route: Route::Expand(navigation.clone()),
    });

    let mut parents: Vec<Parent> = known.chain(referenced.take(2)).collect();
    parents.dedup();
    parents.extend(holders.take(2));
    parents
}

fn by_filter(child: &EntitySet, parent: &EntitySet, key: &str, own: &str) -> Option<Parent> {
    let kind = parent.entity.property(key)?.kind;
    let is_link = |name: &str| name.eq_ignore_ascii_case(own);
    let link = child.entity.properties.iter().find(|property| {
        is_link(&property.name) && property.filterable && property.visible && property.kind == kind
    })?;
    Some(Parent {
        set: parent.name.clone(),
        route: Route::Filter(vec![(key.to_owned(), link.name.clone())]),
    })
}
