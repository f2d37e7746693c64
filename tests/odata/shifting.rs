//! Plain services: client paging, options that they lack, and records that come and go during a read.

use super::service::{Change, Items, NEW, Service};
use crate::support::Output;

fn items() -> Items {
    Items { ids: (0..95).collect(), page_size: 10, ..Items::default() }
}

/// Asserts that no record came twice, and that each one that existed throughout came.
#[track_caller]
fn assert_whole(items: Items, case: &str) {
    let before = items.ids.clone();
    let service = Service::start(items);
    service.project.sync("job");
    let stored = service.stored();
    assert!(stored.windows(2).all(|pair| pair[0] < pair[1]), "{case}");
    let lost: Vec<_> = before
        .intersection(&service.items().ids)
        .copied()
        .filter(|id| !stored.contains(id))
        .collect();
    assert!(lost.is_empty(), "{case}: lost {lost:?}");
}

#[test]
fn no_record_is_lost_or_doubled_when_pages_shift() {
    type Make = fn() -> Change;
    let changes: [(&str, Make); 4] = [
        ("a delete behind", || Box::new(|ids, page| _ = page == 1 && ids.remove(&3))),
        ("an insert behind", || Box::new(|ids, page| _ = page == 2 && ids.insert(-1))),
        ("a delete that an insert hides", || {
            Box::new(|ids, page| _ = page == 1 && ids.remove(&3) && ids.insert(NEW))
        }),
        ("a delete after each page", || {
            Box::new(|ids, page| _ = page < 25 && ids.pop_first().is_some())
        }),
    ];
    for (name, change) in changes {
        let servers = [
            ("plain", items()),
            ("stamped", Items { has_stamp: true, ..items() }),
            ("no links", Items { sends_no_links: true, ..items() }),
            (
                "no inline count",
                Items { has_stamp: true, ignores: vec!["$inlinecount"], ..items() },
            ),
            ("unfilterable", Items { key_is_unfilterable: true, ..items() }),
        ];
        for (habit, server) in servers {
            assert_whole(Items { change: Some(change()), ..server }, &format!("{name}, {habit}"));
        }
    }
}

#[test]
fn a_quiet_set_with_a_stamp_is_read_once() {
    let service = Service::start(Items { has_stamp: true, ..items() });
    service.project.sync("job");
    assert_eq!(service.items().pages, 10);
}

#[test]
fn options_that_the_server_lacks_are_left_out() {
    for refuses in [
        vec!["$select"],
        vec!["$orderby"],
        vec!["$inlinecount", "$count"],
        vec!["$top"],
        vec!["$orderby", "$inlinecount", "$select", "$top"],
    ] {
        assert_whole(Items { refuses: refuses.clone(), ..items() }, &refuses.join(" "));
    }
    assert_whole(
        Items { sends_no_links: true, refuses: vec!["$inlinecount", "$count"], ..items() },
        "a silent cap",
    );
    assert_whole(
        Items { page_size: 100, ignores: vec!["$top", "$skip", "$inlinecount"], ..items() },
        "no paging",
    );
}

#[test]
fn a_filter_that_the_server_ignores_still_holds() {
    let service = Service::start(Items { ignores: vec!["$filter"], ..items() });
    service.project.add_sync("job", "entity: Item\nfilter: id>=90").sync("job");
    assert_eq!(service.stored(), [90, 91, 92, 93, 94]);
}

#[test]
fn a_read_that_stays_short_fails_and_deletes_nothing() {
    let service = Service::start(items());
    service.project.sync("job");
    service.items().withheld = Some(42);
    service.project.try_sync("job").exits(1).says("counts 95 records but delivers only 94");
    assert_eq!(service.stored().len(), 95);
    service
        .project
        .add_sync("job", "entity: Item\nurlParameters: {$inlinecount: none}")
        .sync("job");

    let capped = Service::start(Items {
        sends_no_links: true,
        key_is_unfilterable: true,
        ignores: vec!["$skip"],
        ..items()
    });
    capped.project.try_sync("job").exits(1).says("short read");
}

#[test]
fn a_link_to_another_origin_is_never_followed_there() {
    let other = Service::start(items());
    let url = &other.url;
    assert_whole(
        Items { link_base: Some(format!("{url}/Item")), ..items() },
        "the same set behind a proxy",
    );
    let service = Service::start(Items { link_base: Some(format!("{url}/Other")), ..items() });
    service.project.try_sync("job").exits(1).says("another origin");
    assert_eq!(other.items().pages, 0);
}

#[test]
fn the_proxy_variables_apply() {
    let (service, proxy) = (Service::start(items()), Service::start(items()));
    let sync = |exempt: &str| {
        let mut command = service.project.command(&["sync", "syncs/job.yaml"]);
        Output::of(command.env("HTTP_PROXY", &proxy.url).env("NO_PROXY", exempt)).success();
        (service.items().pages > 0, std::mem::take(&mut proxy.items().pages) > 0)
    };
    assert_eq!([sync(""), sync("127.0.0.1")], [(false, true), (true, false)]);
}
