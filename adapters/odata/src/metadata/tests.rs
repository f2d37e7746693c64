use std::io::Read;

use super::*;
use crate::{Decoder, Field};

const V2: &str = r#"<?xml version="1.0"?>
<edmx:Edmx Version="1.0" xmlns:edmx="e"><edmx:Reference><edmx:Include Namespace="N" Alias="A"/></edmx:Reference><edmx:DataServices>
<Schema Namespace="Sets"><EntityContainer>
  <EntitySet Name="Jobs" EntityType="Types.Job" sf:label="Jobs &amp; posts"><Documentation><Summary>x</Summary></Documentation></EntitySet>
  <AssociationSet Name="s" Association="Types.holds"><End Role="job" EntitySet="Jobs"/></AssociationSet>
</EntityContainer></Schema>
<Schema Namespace="Types">
  <EntityType Name="Job"><Key><PropertyRef Name="id"></PropertyRef></Key>
    <Property Name="id" Type="Edm.Int64" Nullable="false" sap:sortable="false"/>
    <Property Name="pay" Type="Edm.Decimal" DefaultValue="/Date(0)/" other:filterable="false"></Property>
    <Property Name="labels" Type="Edm.String" CollectionKind="Bag" sap:visible="false"/>
    <NavigationProperty Name="reports" Relationship="Types.holds" FromRole="job" ToRole="report"/>
  </EntityType>
  <Association Name="holds"><End Type="Types.Job" Multiplicity="0..1" Role="job"/><End Type="Types.Job" Multiplicity="*" Role="report"/></Association>
</Schema></edmx:DataServices></edmx:Edmx>"#;

const V4: &str = r#"<Edmx Version="4.01"><DataServices><Schema Namespace="com.shop" Alias="self">
  <EntityType Name="Order" BaseType="self.Thing">
    <Property Name="total" Type="self.Amount"><Annotation Term="Measures.ISOCurrency" Path="currency"/></Property>
    <Property Name="state" Type="self.State"/><Property Name="to" Type="self.Address"/>
    <Property Name="tags" Type="Collection(Edm.String)"/><Property Name="scan" Type="Edm.Stream"/>
    <NavigationProperty Name="earlier" Type="Collection(self.Order)"/>
  </EntityType>
  <EntityType Name="Thing" BaseType="self.Order"><Key><PropertyRef Name="id"/></Key><Property Name="id" Type="Edm.Guid"/></EntityType>
  <ComplexType Name="Address"><Property Name="city" Type="Edm.String"/><Property Name="at" Type="Edm.GeographyPoint"/></ComplexType>
  <EnumType Name="State"><Member Name="Open"/></EnumType>
  <TypeDefinition Name="Amount" UnderlyingType="Edm.Decimal" Precision="15" Scale="2"/>
  <EntityContainer Name="C"><EntitySet Name="Orders" EntityType="self.Order"/></EntityContainer>
  <Annotations Target="self.Order/total"><Annotation Term="Common.Label" String="Total"/></Annotations>
  <Annotations Target="self.C/Orders"><Annotation Term="Capabilities.FilterRestrictions"><Record>
    <PropertyValue Property="NonFilterableProperties"><Collection><PropertyPath>state</PropertyPath></Collection></PropertyValue>
  </Record></Annotation></Annotations>
</Schema></DataServices></Edmx>"#;

#[test]
fn version_2_is_resolved_across_schemas_whatever_the_prefixes() {
    let metadata = Metadata::parse(format!("\u{feff}{V2}").as_bytes()).unwrap();
    let set = metadata.set("Jobs").unwrap();
    assert_eq!((metadata.version, set.label.as_deref()), (Version::V2, Some("Jobs & posts")));
    let [id, pay, labels] = &set.entity.properties[..] else { panic!() };
    assert_eq!((&set.entity.key[0], id.sortable, id.nullable), (&id.name, false, false));
    assert_eq!((pay.kind, pay.filterable), (EdmType::Decimal { precision: 38, scale: 18 }, false));
    assert_eq!((labels.kind, labels.visible), (EdmType::Json, false));
    let reports = &set.entity.navigations[0];
    assert_eq!((reports.target.as_str(), reports.many), ("Types.Job", true));
}

#[test]
fn version_4_has_aliases_inheritance_and_annotations() {
    let metadata = Metadata::parse(V4.as_bytes()).unwrap();
    let order = &metadata.set("Orders").unwrap().entity;
    let fields = Field::all_of(order, &metadata);
    let kinds: Vec<_> = fields.iter().map(|field| (field.name.as_str(), field.kind())).collect();
    let amount = EdmType::Decimal { precision: 15, scale: 2 };
    let expected = [
        ("id", EdmType::Guid),
        ("total", amount),
        ("state", EdmType::Enum),
        ("to_city", EdmType::String),
        ("to_at", EdmType::Json),
        ("tags", EdmType::Json),
    ];
    assert_eq!(
        (metadata.version, &kinds[..], &order.key[0][..]),
        (Version::V4, &expected[..], "id")
    );
    let total = fields[1].column();
    assert_eq!(
        (total.description.as_deref(), total.reference.as_deref()),
        (Some("Total"), Some("currency"))
    );
    assert_eq!((fields[1].property.filterable, fields[2].property.filterable), (true, false));
    assert_eq!(order.navigations[0].target, "com.shop.Order");
}

#[test]
fn a_cut_or_foreign_document_is_refused() {
    for document in [&V2[..V2.len() - 12], &V2[..500], "<feed/>", r#"{"value":[]}"#, ""] {
        Metadata::parse(document.as_bytes()).unwrap_err();
    }
}

/// Real documents are under others' licences, so they are not in the repository.
#[test]
#[ignore = "needs a folder of metadata documents and pages in ODATA_SAMPLES"]
fn every_sample_is_read() {
    let mut documents = Vec::new();
    let mut pages = Vec::new();
    for entry in std::fs::read_dir(std::env::var("ODATA_SAMPLES").unwrap()).unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = std::fs::read(&path).unwrap();
        match path.extension().unwrap().to_str().unwrap() {
            "gz" => {
                _ = flate2::read::GzDecoder::new(&std::mem::take(&mut bytes)[..])
                    .read_to_end(&mut bytes)
                    .unwrap()
            }
            "xml" | "edmx" => {}
            "json" => {
                pages.push(bytes);
                continue;
            }
            _ => continue,
        }
        let metadata = Metadata::parse(&bytes).unwrap();
        assert_eq!(
            metadata.sets.len(),
            memchr::memmem::find_iter(&bytes, b"<EntitySet ").count(),
            "{path:?}"
        );
        for set in &metadata.sets {
            assert!(
                !set.entity.key.is_empty()
                    && set.entity.key.iter().all(|part| set.entity.property(part).is_some())
            );
        }
        documents.push(metadata);
    }
    for body in pages.iter().filter(|body| crate::fault::server_message(body).is_none()) {
        let json: serde_json::Value = serde_json::from_slice(body).unwrap();
        let records = json["d"]["results"].as_array().unwrap();
        let name = records[0]["__metadata"]["type"].as_str().unwrap();
        let fields = documents
            .iter()
            .find_map(|metadata| Some(Field::all_of(metadata.structure(name)?, metadata)));
        assert_eq!(
            Decoder::new(fields.unwrap(), Vec::new()).page(body).unwrap().rows.num_rows(),
            records.len()
        );
    }
}
