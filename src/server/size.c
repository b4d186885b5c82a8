/*
 * size.c
 *		Reads the option max_size.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"

#include "server/size.h"

/* Anything smaller is more likely a forgotten unit, and would drop nearly every row. */
#define MIN_SIZE (1024 * 1024)

static void
name_the_option(void *name)
{
	errcontext("option \"%s\", which takes a size such as '20GB'", (const char *) name);
}

int64
ced_size_parse(DefElem *option)
{
	ErrorContextCallback context = {error_context_stack, name_the_option, option->defname};
	const char *value = defGetString(option);
	int64 bytes;

	error_context_stack = &context;
	bytes = DatumGetInt64(DirectFunctionCall1(pg_size_bytes, CStringGetTextDatum(value)));
	error_context_stack = context.previous;
	if (bytes < MIN_SIZE)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", option->defname, value),
				errhint("Give a size of at least 1MB with its unit, such as '20GB'."));
	return bytes;
}

int64
ced_size_of_server(Oid server)
{
	ListCell *cell;

	foreach(cell, GetForeignServer(server)->options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, CED_MAX_SIZE_OPTION) == 0)
			return ced_size_parse(lfirst(cell));
	return 0;
}
