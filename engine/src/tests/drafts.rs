use adapter_api::ErrorKind;
use adapter_api::config::TransactionType::Merge;
use adapter_api::config::{Approval, Names};

use super::source::NULL;
use super::*;

fn manual(tracking: Tracking) -> Bench {
    let mut bench = Bench::new(Merge, tracking);
    bench.job.config.approval = Some(Approval::Manual);
    bench.sweep_always();
    bench
}

fn approved(rows: u32) -> Bench {
    let bench = manual(Tracking::Stamp);
    (0..rows).for_each(|key| bench.source.put(key, 0));
    let outcome = bench.sync();
    assert_eq!((outcome.total_rows, outcome.drafts), (0, rows.into()));
    assert_eq!(bench.review(Decision::Approve).written, u64::from(rows));
    bench
}

fn waiting(bench: &Bench) -> Review {
    bench.try_review(ReviewRequest { limit: 100, ..Default::default() }).unwrap()
}

#[test]
fn changes_are_shown_field_by_field_and_settled_one_by_one() {
    let bench = approved(50);
    bench.source.put(1, 5);
    bench.source.put(70, 7);
    bench.source.delete(2);
    let version = bench.sync().version;
    assert_eq!(
        bench.sync().version,
        version.map(|version| version + 1),
        "only the sweep's time moves"
    );
    let review = waiting(&bench);
    let shown = |draft: &Draft| {
        (draft.id.clone(), draft.action, draft.fields[0].old.clone(), draft.fields[0].new.clone())
    };
    let text = |text: &str| Some(text.to_owned());
    assert_eq!(
        review.changes.iter().map(shown).collect::<Vec<_>>(),
        [
            ("000000/1".into(), Action::Update, text("0"), text("5")),
            ("000007/0".into(), Action::Create, None, text("7")),
            ("000000/2".into(), Action::Delete, text("0"), None),
        ]
    );

    let approve = |id: &str| {
        let (only, revision) = (Some(vec![id.to_owned()]), Some(review.revision.clone()));
        bench.try_review(ReviewRequest {
            decision: Some(Decision::Approve),
            only,
            revision,
            ..Default::default()
        })
    };
    assert_eq!(approve("000009/9").unwrap_err().kind, ErrorKind::Config);
    assert_eq!(approve("000000/1").unwrap().waiting, 2);
    assert_eq!(approve("000007/0").unwrap_err().kind, ErrorKind::Busy);
    let history = bench.history();
    assert_eq!(
        (history[&1][0], history.contains_key(&70), history.contains_key(&2)),
        (5, false, true)
    );
}

#[test]
fn a_rejected_change_returns_only_when_the_record_changes() {
    let bench = approved(10);
    bench.source.put(1, 5);
    bench.source.put(70, 7);
    bench.sync();
    assert_eq!(bench.review(Decision::Reject).kept, 2);
    assert_eq!(bench.sync().drafts, 0);
    bench.source.put(70, 8);
    assert_eq!(bench.sync().drafts, 1);
    assert_eq!(bench.history()[&1], [0]);
}

#[test]
fn a_reload_proposes_instead_of_replacing() {
    let bench = approved(50);
    bench.source.with(|source| {
        source.rows.insert(1, 9);
        source.rows.remove(&2);
    });
    let outcome = bench.try_sync(Start { full: true, since: None }).unwrap();
    assert_eq!((outcome.drafts, outcome.held_deletes, outcome.total_rows), (1, 1, 50));
}

#[test]
fn a_record_without_a_required_field_stays_a_draft() {
    let mut bench = Bench::new(Merge, Tracking::Stamp);
    bench.job.config.required = Some(Names(vec!["amount".into()]));
    bench.source.put(1, 1);
    bench.source.put(2, NULL);
    let outcome = bench.sync();
    assert_eq!((outcome.total_rows, outcome.drafts, outcome.incomplete), (1, 1, 1));
    assert_eq!(waiting(&bench).changes[0].lacks, ["AMOUNT"]);
    assert_eq!(bench.review(Decision::Approve).waiting, 1);
    bench.source.put(2, 2);
    assert!(!bench.sync().awaits_review());
    bench.assert_mirrors_source();
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn drafts_are_refreshed_and_none_is_lost(rounds in rounds(), mode in 0..3usize, reviews in any::<u8>()) {
        let bench = manual([Tracking::None, Tracking::Stamp, Tracking::Queue][mode]);
        let (mut approved, last) = (BTreeMap::new(), rounds.len() - 1);
        for (index, round) in rounds.into_iter().enumerate() {
            play(&bench, round);
            prop_assert_eq!(&bench.history(), &approved);
            if index == last || reviews >> index & 1 == 1 {
                prop_assert_eq!(bench.review(Decision::Approve).waiting, 0);
                bench.assert_mirrors_source();
                approved = bench.history();
            }
        }
    }
}
