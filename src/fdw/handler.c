/*
 * handler.c
 *		The wrapper's handler and validator.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"

#include "fdw/delete.h"
#include "fdw/locking.h"
#include "fdw/modify.h"
#include "fdw/scan.h"
#include "link/endpoint.h"
#include "plan/passes.h"
#include "plan/analyze.h"

PG_FUNCTION_INFO_V1(ced_fdw_handler);
PG_FUNCTION_INFO_V1(ced_fdw_validator);

Datum
ced_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	ced_passes_set_callbacks(routine);
	routine->AnalyzeForeignTable = ced_analyze_table;
	ced_scan_set_callbacks(routine);
	ced_locking_set_callbacks(routine);
	ced_modify_set_callbacks(routine);
	ced_delete_set_callbacks(routine);
	PG_RETURN_POINTER(routine);
}

static void
check_name(const DefElem *option, List *valid)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, valid)
	{
		if (strcmp(option->defname, lfirst(cell)) == 0)
			return;
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", (char *) lfirst(cell));
	}
	ced_option_unknown(option->defname, names.data);
}

static void
check_option(DefElem *option, Oid catalog)
{
	bool mapping = catalog == UserMappingRelationId;

	if (catalog == ForeignServerRelationId)
		check_name(option, list_concat(list_make3("path", "sync", "max_size"),
									   ced_endpoint_option_names(false)));
	else
		check_name(option, mapping ? ced_endpoint_option_names(true) : NIL);
	if (strcmp(option->defname, "max_size") == 0)
		ced_option_size(option);
	else if (strcmp(option->defname, "path") == 0 || strcmp(option->defname, "sync") == 0)
		ced_server_check_default(option);
	else
		ced_endpoint_check_option(option, mapping);
}

Datum
ced_fdw_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	Oid catalog = PG_GETARG_OID(1);
	ListCell *cell;

	if (catalog == ForeignTableRelationId)
		ced_table_parse_options(options);
	else
		foreach(cell, options)
			check_option(lfirst(cell), catalog);
	PG_RETURN_VOID();
}
