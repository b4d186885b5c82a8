/*
 * table_options.c
 *		Parses the options of a foreign table.
 */
#include "postgres.h"

#include <ctype.h>

#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "store/table.h"

#define MAX_PATH_LENGTH 1000
#define MIN_SIZE ((int64) 16 * 1024)
#define MAX_CHUNK_ROWS (CED_MAX_CHUNK_PAGES * CED_PAGE_ROWS)

static void invalid_value(DefElem *option, const char *hint) __attribute__((noreturn));

void
ced_option_unknown(const char *name, const char *valid)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME), errmsg("invalid option \"%s\"", name),
			valid[0] != '\0' ? errhint("Valid options in this context are: %s.", valid)
							 : errhint("There are no valid options in this context."));
}

static void
invalid_value(DefElem *option, const char *hint)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("invalid value for option \"%s\": \"%s\"", option->defname, defGetString(option)),
		errhint("%s", hint));
}

static char *
trimmed_value(DefElem *option)
{
	const char *start = defGetString(option);
	size_t length;

	while (isspace((unsigned char) *start))
		start++;
	for (length = strlen(start); length > 0 && isspace((unsigned char) start[length - 1]);)
		length--;
	return pnstrdup(start, length);
}

static List *
parse_names(DefElem *option)
{
	List *names;

	if (!SplitIdentifierString(trimmed_value(option), ',', &names))
		invalid_value(option, "Give column names as in SQL, separated by commas.");
	for (int i = 0; i < list_length(names); i++)
		for (int j = 0; j < i; j++)
			if (strcmp(list_nth(names, i), list_nth(names, j)) == 0)
				invalid_value(option, "Name each column once.");
	return names;
}

static char *
parse_one_name(DefElem *option)
{
	List *names = parse_names(option);

	if (list_length(names) != 1)
		invalid_value(option, "Name exactly one column.");
	return linitial(names);
}

static char *
parse_path(DefElem *option)
{
	char *path = trimmed_value(option);

	if (path[0] == '\0' || strlen(path) > MAX_PATH_LENGTH)
		invalid_value(option,
					  "A path has 1 to 1000 bytes, such as \"root.plant1.line2.readings\".");
	return path;
}

void
ced_path_check_pattern(const char *pattern)
{
	for (const char *star = strchr(pattern, '*'); star != NULL; star = strchr(star + 1, '*'))
		if ((star > pattern && star[-1] != '.') || (star[1] != '\0' && star[1] != '.'))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid pattern of paths: \"%s\"", pattern),
				errhint(
					"A * stands for a whole level, as in \"root.plant.*.samples\", or at the end for any number of them."));
}

bool
ced_path_matches(const char *pattern, const char *path)
{
	for (; *pattern != '\0'; pattern++)
	{
		if (*path == '\0' || (*pattern != '*' && *pattern != *path))
			return false;
		path += *pattern != '*' ? 1 : strcspn(path, pattern[1] != '\0' ? "." : "");
	}
	return *path == '\0';
}

static void
name_the_option(void *arg)
{
	errcontext("option \"%s\", which takes %s", (const char *) arg,
			   strcmp(arg, "max_size") == 0 ? "a size such as '20GB'"
											: "an interval such as '90 days'");
}

int64
ced_option_size(DefElem *option)
{
	ErrorContextCallback context = {error_context_stack, name_the_option, option->defname};
	int64 size;

	error_context_stack = &context;
	size = DatumGetInt64(
		DirectFunctionCall1(pg_size_bytes, CStringGetTextDatum(defGetString(option))));
	error_context_stack = context.previous;
	if (size < MIN_SIZE)
		invalid_value(option, "Give a size of at least 16kB with its unit, such as '20GB'.");
	return size;
}

DefElem *
ced_option_find(List *options, const char *name)
{
	foreach_ptr(DefElem, option, options)
		if (strcmp(option->defname, name) == 0)
			return option;
	return NULL;
}

int64
ced_server_max_size(Oid server)
{
	DefElem *option = ced_option_find(GetForeignServer(server)->options, "max_size");

	return option != NULL ? ced_option_size(option) : 0;
}

char *
ced_server_path(Oid server)
{
	DefElem *option = ced_option_find(GetForeignServer(server)->options, "path");

	return option != NULL ? parse_path(option) : NULL;
}

void
ced_server_check_default(DefElem *option)
{
	const char *path = ced_table_parse_options(list_make1(option)).path;

	if (path != NULL && (strchr(path, '*') != NULL || path[strlen(path) - 1] == '.' ||
						 strlen(path) > MAX_PATH_LENGTH - 2 * NAMEDATALEN))
		invalid_value(
			option,
			"Give the first levels of its tables' paths, such as \"root.plant.gw7\", in up to 872 bytes.");
}

static Interval *
parse_age(DefElem *option)
{
	ErrorContextCallback context = {error_context_stack, name_the_option, option->defname};
	Interval *interval;

	error_context_stack = &context;
	interval = DatumGetIntervalP(DirectFunctionCall3(
		interval_in, CStringGetDatum(defGetString(option)), InvalidOid, Int32GetDatum(-1)));
	error_context_stack = context.previous;

	/* A bare number would mean seconds, and silently expire nearly everything. */
	if (interval->month < 0 || interval->day < 0 || interval->time < 0 ||
		(interval->month == 0 && interval->day == 0 && interval->time == 0) ||
		strspn(defGetString(option), "0123456789+. \t") == strlen(defGetString(option)))
		invalid_value(option, "Give a positive interval with its unit, such as '90 days'.");
	return interval;
}

static TimestampTz
parse_instant(DefElem *option)
{
	return DatumGetTimestampTz(DirectFunctionCall3(
		timestamptz_in, CStringGetDatum(defGetString(option)), InvalidOid, Int32GetDatum(-1)));
}

/* The place of the value among "choices", which are separated by commas and spaces. */
static int
parse_choice(DefElem *option, const char *choices)
{
	List *names;
	ListCell *cell;

	SplitIdentifierString(pstrdup(choices), ',', &names);
	foreach(cell, names)
		if (pg_strcasecmp(trimmed_value(option), lfirst(cell)) == 0)
			return foreach_current_index(cell);
	invalid_value(option, psprintf("Valid values are: %s.", choices));
}

static int64
parse_time_unit(DefElem *option)
{
	static const int64 ticks[] = {1, 1000, 1000000, 1000000000};

	return ticks[parse_choice(option,
							  "s, ms, us, ns, seconds, milliseconds, microseconds, nanoseconds") %
				 lengthof(ticks)];
}

static int
parse_chunk_rows(DefElem *option)
{
	int rows;

	if (!parse_int(defGetString(option), &rows, 0, NULL) || rows <= 0 || rows > MAX_CHUNK_ROWS ||
		rows % CED_PAGE_ROWS != 0)
		invalid_value(option, "Valid values are the multiples of 1024 up to 65536.");
	return rows;
}

static void
check_fleet_options(const CedTableOptions *parsed, List *options)
{
	if (parsed->paths == NULL && (parsed->path_column != NULL || parsed->as_of != DT_NOEND))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" needs option \"paths\"",
					   parsed->path_column != NULL ? "path_column" : "as_of"));
	foreach_ptr(const DefElem, option, parsed->paths != NULL ? options : NIL)
	{
		const char *name = option->defname;

		if (strcmp(name, "paths") != 0 && strcmp(name, "as_of") != 0 &&
			strstr(name, "_column") == NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" cannot be used with option \"paths\"", name),
					errdetail("A fleet table has no rows of its own."));
	}
}

CedTableOptions
ced_table_parse_options(List *options)
{
	CedTableOptions result = {
		.as_of = DT_NOEND, .sync = CED_SYNC_HOT, .chunk_rows = MAX_CHUNK_ROWS};

	foreach_ptr(DefElem, option, options)
	{
		if (strcmp(option->defname, "time_column") == 0)
			result.time_column = parse_one_name(option);
		else if (strcmp(option->defname, "series_columns") == 0)
			result.series_columns = parse_names(option);
		else if (strcmp(option->defname, "path") == 0)
			result.path = parse_path(option);
		else if (strcmp(option->defname, "retention") == 0)
			result.retention = parse_age(option);
		else if (strcmp(option->defname, "time_unit") == 0)
			result.ticks_per_second = parse_time_unit(option);
		else if (strcmp(option->defname, "max_size") == 0)
			result.max_size = ced_option_size(option);
		else if (strcmp(option->defname, "keep_local") == 0)
			result.keep_local = parse_age(option);
		else if (strcmp(option->defname, "paths") == 0)
			ced_path_check_pattern(result.paths = parse_path(option));
		else if (strcmp(option->defname, "as_of") == 0)
			result.as_of = parse_instant(option);
		else if (strcmp(option->defname, "path_column") == 0)
			result.path_column = parse_one_name(option);
		else if (strcmp(option->defname, "sync") == 0)
			result.sync = parse_choice(option, "hot, all, off, archive");
		else if (strcmp(option->defname, "duplicates") == 0)
			result.duplicates = parse_choice(option, "keep, error, ignore, replace");
		else if (strcmp(option->defname, "compression") == 0)
			result.compression = parse_choice(option, "auto, quick, tight");
		else if (strcmp(option->defname, "chunk_rows") == 0)
			result.chunk_rows = parse_chunk_rows(option);
		else
			ced_option_unknown(
				option->defname,
				"time_column, time_unit, series_columns, duplicates, path, retention, max_size, sync, keep_local, compression, chunk_rows, paths, path_column, as_of");
	}
	check_fleet_options(&result, options);
	return result;
}
