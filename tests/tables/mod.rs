//! SAP tables and views.
