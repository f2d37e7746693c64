# Try it, then sync VBAK and look at BSTDK:
#   agent call change-purchase-date --input '{"sales-doc-id": "4711", "purchase-date": "2026-03-31"}'
type: sap-run-function-webhook-task-v0
source: erp
description: Sets the purchase order date of a sales order
inputs: {sales-doc-id: string, purchase-date: string}
task: |
  {
    "function-name": "BAPI_SALESORDER_CHANGE",
    "inputs": {
      "SALESDOCUMENT": {{json sales-doc-id}},
      "ORDER_HEADER_IN": {"PURCH_DATE": {{json purchase-date}}},
      "ORDER_HEADER_INX": {"UPDATEFLAG": "U", "PURCH_DATE": "X"}
    },
    "output": "RETURN"
  }
