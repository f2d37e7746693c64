//! OData and SuccessFactors.
