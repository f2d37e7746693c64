"! Runs a report as a background job, and keeps its ALV data or its spool for the user who asked.
"! NOT YET RUN ON AN SAP SYSTEM: review it, and try it in development first.
CLASS zcl_agent_report DEFINITION PUBLIC FINAL CREATE PRIVATE.
  PUBLIC SECTION.
    TYPES ty_run TYPE c LENGTH 16.
    TYPES ty_fields TYPE STANDARD TABLE OF dfies WITH DEFAULT KEY.
    TYPES ty_selections TYPE STANDARD TABLE OF rsparams WITH DEFAULT KEY.
    TYPES:
      BEGIN OF ty_request,
        program    TYPE programm,
        tcode      TYPE tcode,
        variant    TYPE raldb_vari,
        layout     TYPE slis_vari,
        spool      TYPE abap_bool,
        selections TYPE ty_selections,
      END OF ty_request.
    TYPES:
      BEGIN OF ty_answer,
        " F finished, R running, D denied, E failed
        state   TYPE c LENGTH 1,
        message TYPE string,
        run     TYPE ty_run,
        rows    TYPE i,
        chunks  TYPE i,
        fields  TYPE ty_fields,
        data    TYPE string,
      END OF ty_answer.

    CLASS-METHODS serve
      IMPORTING action        TYPE string
                request       TYPE ty_request
                run           TYPE ty_run
                chunk         TYPE i
      RETURNING VALUE(result) TYPE ty_answer.

    "! The job's only step.
    CLASS-METHODS work IMPORTING run TYPE ty_run.

  PRIVATE SECTION.
    TYPES:
      BEGIN OF ty_key,
        run   TYPE ty_run,
        chunk TYPE n LENGTH 6,
      END OF ty_key.

    CONSTANTS chunk_characters TYPE i VALUE 1000000.

    DATA request TYPE ty_request.
    DATA answer TYPE ty_answer.
    DATA job TYPE btcjobcnt.
    DATA buffer TYPE string.

    METHODS check RETURNING VALUE(result) TYPE abap_bool.
    METHODS authorize RETURNING VALUE(result) TYPE abap_bool.
    METHODS describe.
    METHODS start.
    METHODS status.
    METHODS fetch IMPORTING chunk TYPE i.
    METHODS capture_alv.
    METHODS capture_spool.
    METHODS store_rows IMPORTING metadata TYPE cl_salv_bs_runtime_info=>s_type_metadata
                       CHANGING  rows     TYPE STANDARD TABLE.
    METHODS field IMPORTING type TYPE REF TO cl_abap_elemdescr RETURNING VALUE(result) TYPE dfies.
    METHODS add_cell IMPORTING text TYPE string.
    METHODS end_row.
    METHODS flush.
    METHODS save.
    METHODS load IMPORTING run TYPE ty_run RETURNING VALUE(result) TYPE abap_bool.
    METHODS refuse IMPORTING state TYPE c DEFAULT 'E' message TYPE string.
    METHODS job_name RETURNING VALUE(result) TYPE btcjob.
ENDCLASS.


CLASS zcl_agent_report IMPLEMENTATION.
  METHOD serve.
    DATA(self) = NEW zcl_agent_report( ).
    self->request = request.
    self->answer-state = 'F'.
    IF action = `DESCRIBE` OR action = `START`.
      IF self->authorize( ) = abap_true AND self->check( ) = abap_true.
        self->describe( ).
        IF action = `START` AND self->answer-state = 'F'.
          self->start( ).
        ENDIF.
      ENDIF.
    ELSEIF self->load( run ) = abap_true.
      CASE action.
        WHEN `STATUS`.
          self->status( ).
        WHEN `FETCH`.
          self->fetch( chunk ).
        WHEN `DISCARD`.
          DATA(keys) = |{ run }%|.
          DELETE FROM indx WHERE relid = 'ZA' AND pgmid = 'ZAGENT_REPORT' AND srtfd LIKE @keys. "#EC CI_SUBRC
          self->answer = VALUE #( state = 'F' ).
        WHEN OTHERS.
          self->refuse( |There is no action { action }| ).
      ENDCASE.
    ENDIF.
    COMMIT WORK.
    result = self->answer.
  ENDMETHOD.

  METHOD work.
    DATA(self) = NEW zcl_agent_report( ).
    IF self->load( run ) = abap_false OR self->answer-state <> 'R'.
      RETURN.
    ENDIF.
    self->answer-state = 'F'.
    IF self->request-spool = abap_true.
      self->capture_spool( ).
    ELSE.
      self->capture_alv( ).
    ENDIF.
    self->flush( ).
    self->save( ).
    COMMIT WORK.
  ENDMETHOD.

  METHOD authorize.
    " SUBMIT checks no transaction, so the one that a person would use is checked here.
    DATA(tcode) = COND tcode( WHEN request-tcode IS INITIAL THEN 'SA38' ELSE request-tcode ).
    CALL FUNCTION 'AUTHORITY_CHECK_TCODE'
      EXPORTING
        tcode  = tcode
      EXCEPTIONS
        ok     = 0
        OTHERS = 1.
    IF sy-subrc <> 0.
      refuse( state = 'D' message = |No authorization for transaction { tcode }| ).
      RETURN.
    ENDIF.
    AUTHORITY-CHECK OBJECT 'S_PROGNAM' ID 'P_ACTION' FIELD 'SUBMIT' ID 'P_PROGNAM' FIELD request-program.
    IF sy-subrc <> 0.
      refuse( state = 'D' message = |No authorization S_PROGNAM to submit { request-program }| ).
      RETURN.
    ENDIF.
    SELECT SINGLE secu FROM trdir WHERE name = @request-program INTO @DATA(group).
    IF sy-subrc = 0 AND group IS NOT INITIAL.
      AUTHORITY-CHECK OBJECT 'S_PROGRAM' ID 'P_GROUP' FIELD group ID 'P_ACTION' FIELD 'SUBMIT'.
      IF sy-subrc <> 0.
        refuse( state = 'D' message = |No authorization S_PROGRAM for group { group }| ).
        RETURN.
      ENDIF.
    ENDIF.
    result = abap_true.
  ENDMETHOD.

  METHOD check.
    SELECT SINGLE subc FROM trdir WHERE name = @request-program INTO @DATA(kind).
    IF sy-subrc <> 0 OR kind <> '1'.
      refuse( |There is no executable program { request-program }| ).
      RETURN.
    ENDIF.
    IF request-tcode IS NOT INITIAL.
      " Otherwise the right to one transaction would open every program.
      SELECT SINGLE t~pgmna, p~param FROM tstc AS t LEFT OUTER JOIN tstcp AS p ON p~tcode = t~tcode
        WHERE t~tcode = @request-tcode INTO @DATA(started).
      IF sy-subrc <> 0 OR ( started-pgmna <> request-program
          AND |{ started-param };| NS |D_SREPOVARI-REPORT={ request-program };| ).
        refuse( |Transaction { request-tcode } does not start { request-program }| ).
        RETURN.
      ENDIF.
    ENDIF.
    IF request-variant IS NOT INITIAL.
      DATA(absent) = CONV sysubrc( 0 ).
      CALL FUNCTION 'RS_VARIANT_EXISTS'
        EXPORTING
          report  = request-program
          variant = request-variant
        IMPORTING
          r_c     = absent
        EXCEPTIONS
          OTHERS  = 1.
      IF sy-subrc <> 0 OR absent <> 0.
        refuse( |{ request-program } has no variant { request-variant }| ).
        RETURN.
      ENDIF.
    ENDIF.
    IF request-layout IS NOT INITIAL.
      SELECT SINGLE variant FROM ltdx WHERE relid = 'LT' AND variant = @request-layout INTO @request-layout.
      IF sy-subrc <> 0.
        refuse( |There is no layout { request-layout }| ).
        RETURN.
      ENDIF.
    ENDIF.
    result = abap_true.
  ENDMETHOD.

  METHOD describe.
    DATA inputs TYPE STANDARD TABLE OF rsel_info WITH DEFAULT KEY.
    DATA type TYPE REF TO cl_abap_typedescr.
    CALL FUNCTION 'RS_REPORTSELECTIONS_INFO'
      EXPORTING
        report        = request-program
      TABLES
        field_info    = inputs
      EXCEPTIONS
        no_selections = 0
        OTHERS        = 1.
    IF sy-subrc <> 0.
      refuse( |The selection screen of { request-program } cannot be read| ).
      RETURN.
    ENDIF.
    LOOP AT inputs INTO DATA(input) WHERE kind = 'P' OR kind = 'S'.
      DATA(described) = VALUE dfies( inttype = COND #( WHEN input-type CA 'DT' THEN input-type ELSE 'C' ) leng = 45 ).
      cl_abap_typedescr=>describe_by_name( EXPORTING  p_name      = input-dbfield
                                           RECEIVING  p_descr_ref = type
                                           EXCEPTIONS OTHERS      = 1 ).
      IF sy-subrc = 0 AND type->kind = cl_abap_typedescr=>kind_elem.
        described = field( CAST #( type ) ).
      ENDIF.
      SPLIT input-dbfield AT '-' INTO described-reftable described-reffield.
      described-fieldname = input-name.
      described-keyflag = xsdbool( input-kind = 'P' ).
      APPEND described TO answer-fields.
    ENDLOOP.
    " SUBMIT would drop an unknown name, and run the report unfiltered.
    LOOP AT request-selections ASSIGNING FIELD-SYMBOL(<selection>).
      <selection>-kind = VALUE #( inputs[ name = <selection>-selname ]-kind OPTIONAL ).
      IF <selection>-kind IS INITIAL.
        refuse( |{ request-program } has no selection field { <selection>-selname }| ).
      ENDIF.
    ENDLOOP.
  ENDMETHOD.

  METHOD start.
    DATA released TYPE btcchar1.
    DATA(yesterday) = CONV d( sy-datum - 1 ).
    DELETE FROM indx WHERE relid = 'ZA' AND pgmid = 'ZAGENT_REPORT' AND aedat < @yesterday. "#EC CI_SUBRC
    TRY.
        DATA(uuid) = cl_system_uuid=>create_uuid_c32_static( ).
      CATCH cx_uuid_error INTO DATA(error).
        refuse( error->get_text( ) ).
        RETURN.
    ENDTRY.
    answer = VALUE #( state = 'R' run = uuid+16 ).
    DATA(name) = job_name( ).
    CALL FUNCTION 'JOB_OPEN'
      EXPORTING
        jobname  = name
      IMPORTING
        jobcount = job
      EXCEPTIONS
        OTHERS   = 1.
    IF sy-subrc <> 0.
      refuse( `The job cannot be created` ).
      RETURN.
    ENDIF.
    save( ).
    COMMIT WORK.
    SUBMIT zagent_report_job WITH p_run = answer-run VIA JOB name NUMBER job AND RETURN.
    CALL FUNCTION 'JOB_CLOSE'
      EXPORTING
        jobcount         = job
        jobname          = name
        strtimmed        = abap_true
      IMPORTING
        job_was_released = released
      EXCEPTIONS
        OTHERS           = 1.
    IF sy-subrc <> 0.
      refuse( |The job { name } cannot be started| ).
    ELSEIF released IS INITIAL.
      refuse( state = 'D' message = |No authorization S_BTCH_JOB to release the job { name }| ).
    ENDIF.
  ENDMETHOD.

  METHOD status.
    DATA(name) = job_name( ).
    SELECT SINGLE status FROM tbtco WHERE jobname = @name AND jobcount = @job INTO @DATA(job_status).
    " The job may have stored its result since the run was loaded.
    IF ( sy-subrc <> 0 OR job_status CA 'AF' ) AND load( answer-run ) = abap_true AND answer-state = 'R'.
      refuse( |The job { name } was cancelled. See its log in SM37, and ST22| ).
    ENDIF.
  ENDMETHOD.

  METHOD fetch.
    DATA(key) = VALUE ty_key( run = answer-run chunk = chunk ).
    CLEAR answer-fields.
    IMPORT data = answer-data FROM DATABASE indx(za) ID key.
    IF sy-subrc <> 0 OR chunk < 1.
      refuse( |The run has no chunk { chunk }| ).
    ENDIF.
  ENDMETHOD.

  METHOD capture_alv.
    DATA rows TYPE REF TO data.
    DATA items TYPE REF TO data.
    FIELD-SYMBOLS <rows> TYPE STANDARD TABLE.
    cl_salv_bs_runtime_info=>set( display = abap_false metadata = abap_true data = abap_true ).
    SUBMIT (request-program) USING SELECTION-SET request-variant WITH SELECTION-TABLE request-selections
      EXPORTING LIST TO MEMORY AND RETURN.
    TRY.
        cl_salv_bs_runtime_info=>get_data_ref( IMPORTING r_data = rows r_data_line = items ).
        DATA(metadata) = cl_salv_bs_runtime_info=>get_metadata( ).
      CATCH cx_salv_bs_sc_runtime_info.
        CLEAR rows.
    ENDTRY.
    cl_salv_bs_runtime_info=>clear_all( ).
    IF rows IS NOT BOUND.
      refuse( `The report showed no ALV list. It found no data, or needs ingestionType: spool` ).
    ELSEIF items IS BOUND.
      refuse( `The report shows a hierarchical list, which is two tables. Choose its flat output` ).
    ELSE.
      ASSIGN rows->* TO <rows>.
      ASSERT sy-subrc = 0.
      store_rows( EXPORTING metadata = metadata CHANGING rows = <rows> ).
    ENDIF.
  ENDMETHOD.

  METHOD store_rows.
    DATA hidden TYPE lvc_t_fidx.
    DATA(line) = CAST cl_abap_structdescr(
      CAST cl_abap_tabledescr( cl_abap_typedescr=>describe_by_data( rows ) )->get_table_line_type( ) ).
    DATA(catalog) = metadata-t_fcat.
    DELETE catalog WHERE tech = abap_true.
    IF request-layout IS NOT INITIAL.
      DELETE catalog WHERE no_out = abap_true.
      SORT catalog STABLE BY col_pos.
      CALL FUNCTION 'LVC_FILTER_APPLY'
        EXPORTING
          it_filter       = metadata-t_filter
        IMPORTING
          et_filter_index = hidden
        TABLES
          it_data         = rows.
      SORT hidden.
    ENDIF.
    LOOP AT catalog INTO DATA(column).
      " Tables of colours and styles are no data.
      DATA(kind) = VALUE abap_typekind( line->components[ name = column-fieldname ]-type_kind DEFAULT 'h' ).
      IF kind NA 'huvlr' AND NOT line_exists( answer-fields[ fieldname = column-fieldname ] ).
        DATA(described) = field( CAST #( line->get_component_type( column-fieldname ) ) ).
        described-fieldname = column-fieldname.
        described-fieldtext = COND #( WHEN column-scrtext_l IS INITIAL THEN column-reptext ELSE column-scrtext_l ).
        described-reffield = COND #( WHEN column-cfieldname IS INITIAL THEN column-qfieldname ELSE column-cfieldname ).
        APPEND described TO answer-fields.
      ENDIF.
    ENDLOOP.
    IF answer-fields IS INITIAL.
      refuse( `The report's ALV list has no columns` ).
      RETURN.
    ENDIF.
    LOOP AT rows ASSIGNING FIELD-SYMBOL(<row>).
      DATA(index) = sy-tabix.
      READ TABLE hidden WITH KEY table_line = index BINARY SEARCH TRANSPORTING NO FIELDS.
      IF sy-subrc = 0.
        CONTINUE.
      ENDIF.
      LOOP AT answer-fields ASSIGNING FIELD-SYMBOL(<field>).
        ASSIGN COMPONENT <field>-fieldname OF STRUCTURE <row> TO FIELD-SYMBOL(<value>).
        ASSERT sy-subrc = 0.
        " A template writes the internal value, whatever formats the user has.
        add_cell( |{ <value> }| ).
      ENDLOOP.
      end_row( ).
    ENDLOOP.
  ENDMETHOD.

  METHOD capture_spool.
    TYPES ty_line TYPE c LENGTH 1024.
    DATA printing TYPE pri_params.
    DATA printed TYPE STANDARD TABLE OF ty_line WITH DEFAULT KEY.
    DATA(list) = CONV syplist( answer-run+4 ).
    CALL FUNCTION 'GET_PRINT_PARAMETERS'
      EXPORTING
        no_dialog      = abap_true
        immediately    = abap_false
        new_list_id    = abap_true
        list_name      = list
        line_size      = 1023
        line_count     = 60000
      IMPORTING
        out_parameters = printing
      EXCEPTIONS
        OTHERS         = 1.
    IF sy-subrc <> 0 OR printing IS INITIAL.
      refuse( `No print parameters were found. Give the user an output device` ).
      RETURN.
    ENDIF.
    SUBMIT (request-program) USING SELECTION-SET request-variant WITH SELECTION-TABLE request-selections
      TO SAP-SPOOL SPOOL PARAMETERS printing WITHOUT SPOOL DYNPRO AND RETURN.
    SELECT rqident FROM tsp01 WHERE rqowner = @sy-uname AND rq2name = @list ORDER BY rqident
      INTO TABLE @DATA(spools).
    IF sy-subrc <> 0.
      refuse( `The report printed nothing` ).
    ENDIF.
    LOOP AT spools INTO DATA(spool).
      " A block at a time, so that a long list is never in memory as a whole.
      DATA(first) = 1.
      DO.
        DATA(last) = first + 49999.
        CLEAR printed.
        CALL FUNCTION 'RSPO_RETURN_ABAP_SPOOLJOB'
          EXPORTING
            rqident         = spool-rqident
            first_line      = first
            last_line       = last
          TABLES
            buffer          = printed
          EXCEPTIONS
            selection_empty = 0
            OTHERS          = 1.
        IF sy-subrc <> 0.
          refuse( |Spool request { spool-rqident } cannot be read| ).
          RETURN.
        ELSEIF printed IS INITIAL.
          EXIT.
        ENDIF.
        LOOP AT printed ASSIGNING FIELD-SYMBOL(<line>).
          add_cell( |{ <line> }| ).
          end_row( ).
        ENDLOOP.
        first = last + 1.
      ENDDO.
      DATA(id) = CONV tsp01_sp0r-rqid_char( spool-rqident ).
      CALL FUNCTION 'RSPO_R_RDELETE_SPOOLREQ'
        EXPORTING
          spoolid = id.
    ENDLOOP.
  ENDMETHOD.

  METHOD field.
    IF type->is_ddic_type( ) = abap_true.
      type->get_ddic_field( RECEIVING p_flddescr = result EXCEPTIONS OTHERS = 1 ).
      IF sy-subrc = 0.
        CLEAR: result-keyflag, result-reftable, result-reffield.
        RETURN.
      ENDIF.
    ENDIF.
    result-inttype = type->type_kind.
    result-decimals = type->decimals.
    result-leng = COND i( WHEN type->type_kind CA 'CNDT' THEN type->length / cl_abap_char_utilities=>charsize
                          WHEN type->type_kind = 'P' THEN type->length * 2 - 1
                          ELSE type->length ).
  ENDMETHOD.

  METHOD add_cell.
    DATA(cell) = text.
    IF cell CA '|~'.
      cell = replace( val = replace( val = cell sub = '~' with = '~t' occ = 0 ) sub = '|' with = '~p' occ = 0 ).
    ENDIF.
    buffer = buffer && cell && '|'.
  ENDMETHOD.

  METHOD end_row.
    answer-rows = answer-rows + 1.
    IF strlen( buffer ) >= chunk_characters.
      flush( ).
    ENDIF.
  ENDMETHOD.

  METHOD flush.
    IF buffer IS INITIAL.
      RETURN.
    ENDIF.
    answer-chunks = answer-chunks + 1.
    DATA(key) = VALUE ty_key( run = answer-run chunk = answer-chunks ).
    DATA(owner) = VALUE indx( aedat = sy-datum usera = sy-uname pgmid = 'ZAGENT_REPORT' ).
    buffer = '|' && buffer.
    EXPORT data = buffer TO DATABASE indx(za) FROM owner ID key.
    CLEAR buffer.
  ENDMETHOD.

  METHOD save.
    DATA(key) = VALUE ty_key( run = answer-run ).
    DATA(owner) = VALUE indx( aedat = sy-datum usera = sy-uname pgmid = 'ZAGENT_REPORT' ).
    EXPORT request = request answer = answer job = job TO DATABASE indx(za) FROM owner ID key.
  ENDMETHOD.

  METHOD load.
    DATA owner TYPE indx.
    DATA(key) = VALUE ty_key( run = run ).
    IMPORT request = request answer = answer job = job FROM DATABASE indx(za) TO owner ID key.
    result = xsdbool( sy-subrc = 0 AND owner-usera = sy-uname ).
    IF result = abap_false.
      CLEAR: request, answer.
      refuse( |There is no run { key-run } of this user| ).
    ENDIF.
  ENDMETHOD.

  METHOD refuse.
    answer-state = state.
    answer-message = message.
  ENDMETHOD.

  METHOD job_name.
    result = |ZAGENT_{ answer-run }|.
  ENDMETHOD.
ENDCLASS.
