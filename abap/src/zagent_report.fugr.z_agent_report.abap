FUNCTION z_agent_report.
*"----------------------------------------------------------------------
*"*"Local Interface:
*"  IMPORTING
*"     VALUE(IV_ACTION) TYPE  STRING
*"     VALUE(IV_PROGRAM) TYPE  PROGRAMM OPTIONAL
*"     VALUE(IV_TCODE) TYPE  TCODE OPTIONAL
*"     VALUE(IV_VARIANT) TYPE  RALDB_VARI OPTIONAL
*"     VALUE(IV_LAYOUT) TYPE  SLIS_VARI OPTIONAL
*"     VALUE(IV_SPOOL) TYPE  XFELD OPTIONAL
*"     VALUE(IV_RUN) TYPE  STRING OPTIONAL
*"     VALUE(IV_CHUNK) TYPE  INT4 OPTIONAL
*"  EXPORTING
*"     VALUE(EV_VERSION) TYPE  INT4
*"     VALUE(EV_STATE) TYPE  CHAR1
*"     VALUE(EV_MESSAGE) TYPE  STRING
*"     VALUE(EV_RUN) TYPE  STRING
*"     VALUE(EV_ROWS) TYPE  INT4
*"     VALUE(EV_CHUNKS) TYPE  INT4
*"     VALUE(EV_DATA) TYPE  STRING
*"  TABLES
*"      IT_SELECTIONS STRUCTURE  RSPARAMS OPTIONAL
*"      ET_FIELDS STRUCTURE  DFIES OPTIONAL
*"----------------------------------------------------------------------
  DATA(answer) = zcl_agent_report=>serve(
    action  = iv_action
    request = VALUE #( program    = iv_program
                       tcode      = iv_tcode
                       variant    = iv_variant
                       layout     = iv_layout
                       spool      = iv_spool
                       selections = it_selections[] )
    run     = CONV #( iv_run )
    chunk   = iv_chunk ).
  ev_version = 1.
  ev_state = answer-state.
  ev_message = answer-message.
  ev_run = answer-run.
  ev_rows = answer-rows.
  ev_chunks = answer-chunks.
  ev_data = answer-data.
  et_fields[] = answer-fields.
ENDFUNCTION.
