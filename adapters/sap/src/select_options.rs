//! A filter as ABAP's selection tables hold it, for BW ranges and selection screens.
//!
//! A row passes a field's options if it meets any that includes, or none includes, and meets none that
//! excludes. So of several conditions on a field one includes, and the others exclude their opposites.

use adapter_api::filter::{Operator, Predicate, Value};

use crate::dictionary::Field;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SelectOption {
    pub field: String,
    pub includes: bool,
    /// Such as `EQ`, `BT` or `CP`.
    pub option: &'static str,
    pub low: String,
    pub high: String,
}

impl SelectOption {
    pub fn sign(&self) -> &'static str {
        if self.includes { "I" } else { "E" }
    }
}

impl std::fmt::Display for SelectOption {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {} '{}'", self.field, self.sign(), self.option, self.low)?;
        if self.option == "BT" { write!(f, " '{}'", self.high) } else { Ok(()) }
    }
}

/// The options for as much of the predicate as they can say about these fields, and the rest of it.
pub fn render(
    predicate: &Predicate,
    fields: &[&Field],
    longest_value: usize,
) -> (Vec<SelectOption>, Predicate) {
    let mut conjuncts: Vec<&Predicate> = predicate.conjuncts().iter().collect();
    // A list of alternatives can only include, so it chooses first.
    conjuncts.sort_by_key(|conjunct| !matches!(conjunct, Predicate::Or(_)));
    let (mut options, mut rest) = (Vec::<SelectOption>::new(), Vec::new());
    for conjunct in conjuncts {
        let names = conjunct.fields();
        let field = fields.iter().find(|field| names.iter().eq([&field.name.as_str()]));
        let rendered = field.and_then(|field| {
            let is_taken = options.iter().any(|it| it.includes && it.field == field.name);
            let included = alternatives(conjunct, field, true).filter(|_| !is_taken);
            included.or_else(|| alternatives(&!conjunct.clone(), field, false))
        });
        let fits = |it: &SelectOption| {
            [&it.low, &it.high].iter().all(|v| v.chars().count() <= longest_value)
        };
        match rendered.filter(|rendered| rendered.iter().all(fits)) {
            Some(rendered) => options.extend(rendered),
            None => rest.push(conjunct.clone()),
        }
    }
    (options, Predicate::all(rest))
}

fn alternatives(predicate: &Predicate, field: &Field, includes: bool) -> Option<Vec<SelectOption>> {
    let members = match predicate {
        Predicate::Or(members) => members.as_slice(),
        single => std::slice::from_ref(single),
    };
    let option = |member: &Predicate| {
        let (option, low, high) = match member {
            Predicate::Compare { operator, value, .. } => {
                (code(*operator)?, internal(field, value), String::new())
            }
            Predicate::Between { low, high, .. } => {
                ("BT", internal(field, low), internal(field, high))
            }
            // BW hands patterns to the database, whose escape character is not ABAP's.
            Predicate::Like { parts, .. } if !parts.concat().contains(['*', '+', '#']) => {
                ("CP", parts.join("*"), String::new())
            }
            _ => return None,
        };
        Some(SelectOption { field: field.name.clone(), includes, option, low, high })
    };
    members.iter().map(option).collect()
}

/// "Not equal" has none, as it is said by excluding.
fn code(operator: Operator) -> Option<&'static str> {
    Some(match operator {
        Operator::Equal => "EQ",
        Operator::NotEqual => return None,
        Operator::Less => "LT",
        Operator::LessOrEqual => "LE",
        Operator::Greater => "GT",
        Operator::GreaterOrEqual => "GE",
    })
}

/// The value in SAP's internal form.
pub fn internal(field: &Field, value: &Value) -> String {
    match value {
        Value::Blank => field.initial(),
        Value::Text(text) => text.clone(),
        Value::Date(date) => date.format("%Y%m%d").to_string(),
        Value::Time(_) => value.to_string().replace(':', ""),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use adapter_api::filter::Filter;

    use super::*;

    fn rendered(filter: &str) -> (String, String) {
        let fields =
            [Field::new("A", "CHAR", 4, 0).unwrap(), Field::new("D", "DATS", 8, 0).unwrap()];
        let resolved = Filter::parse(filter).unwrap().resolve(Default::default()).unwrap();
        let predicate = resolved.typed(&fields.each_ref().map(Field::filter_field)).unwrap();
        let (options, rest) = render(&predicate, &fields.each_ref(), 45);
        (options.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "), rest.to_string())
    }

    #[test]
    fn a_second_condition_on_a_field_excludes_its_opposite() {
        let options = "D I GE '20240101', D E GT '20240131'";
        assert_eq!(rendered("D>=2024-01-01;D<=20240131"), (options.into(), "every row".into()));
        assert_eq!(rendered("A>B;A=C,D*").0, "A I EQ 'C', A I CP 'D*', A E LE 'B'");
        assert_eq!(rendered("A!=B,C:D;D=''").0, "A E EQ 'B', A E BT 'C' 'D', D I EQ '00000000'");
    }

    #[test]
    fn what_options_cannot_say_is_handed_back() {
        assert_eq!(rendered("A=B*,C*;A=*D,*E").1, "A like *D or A like *E");
        assert_eq!(rendered("A=B+*").0, "");
    }
}
