/*
 * work.c
 *		Changes the user and the settings, and reads the definition under them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "rollup/work.h"
#include "times/times.h"

static Oid
owner_of(Oid relid)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
}

int
ced_fix_settings(const char *zone, const char *search_path)
{
	bool has_path = search_path != NULL && search_path[0] != '\0';
	const char *const settings[][2] = {
		{"search_path",
		 psprintf("pg_catalog, %s%spg_temp", has_path ? search_path : "", has_path ? ", " : "")},
		{"timezone", zone},
		{"datestyle", "ISO, YMD"},
		{"intervalstyle", "postgres"},
		{"extra_float_digits", "1"},
		{"bytea_output", "hex"},
		{"lc_monetary", "C"},
		{"array_nulls", "on"},
		{"standard_conforming_strings", "on"},
		{"transform_null_equals", "off"},
		{"jit", "off"}};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	return level;
}

CedRollupWork *
ced_work_begin(CedRollup *rollup, Snapshot snapshot)
{
	CedRollupWork *work = palloc(sizeof(CedRollupWork));

	/* Its owner could otherwise have any function run with the rights of the rollup's. */
	if (owner_of(rollup->view) != owner_of(rollup->relid))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("rollup \"%s\" and view \"%s\" have different owners",
					   get_rel_name(rollup->relid), get_rel_name(rollup->view)));
	*work = (CedRollupWork){.rollup = rollup, .snapshot = snapshot};
	GetUserIdAndSecContext(&work->user, &work->security);
	SetUserIdAndSecContext(owner_of(rollup->relid), work->security | SECURITY_RESTRICTED_OPERATION);
	work->settings = ced_fix_settings(rollup->zone, rollup->search_path);

	/* This runs the functions of the query that have constant arguments. */
	work->definition = ced_definition_read(rollup->view);
	work->windows = work->definition.windows;
	if (rollup->longest == 0)
	{
		rollup->shortest = work->windows->shortest;
		rollup->longest = work->windows->longest;
	}
	if (work->definition.source->relid != rollup->source ||
		work->windows->longest > rollup->longest)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("view \"%s\" no longer has the source and the windows of rollup \"%s\"",
					   get_rel_name(rollup->view), get_rel_name(rollup->relid)));
	work->shape = ced_rollup_shape_of(&work->definition);
	return work;
}

void
ced_work_end(const CedRollupWork *work)
{
	Assert(InSecurityRestrictedOperation());
	AtEOXact_GUC(false, work->settings);
	SetUserIdAndSecContext(work->user, work->security);
}

void
ced_work_check_retention(const CedRollupWork *work)
{
	const CedTable *source = work->definition.source;
	const Interval *age = source->options.retention;

	if (age != NULL && !work->shape.folds &&
		(int128) ced_time_at(source, 0) - ced_time_at(source, ced_instant_before(0, age)) <
			work->windows->shortest)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the windows of rollup \"%s\" are much longer than the retention of \"%s\"",
					   get_rel_name(work->rollup->relid), get_rel_name(source->relid)),
				errdetail("One of its aggregates needs all rows of a window at once."),
				errhint("Make a rollup of shorter windows, and the long ones from that."));
}
