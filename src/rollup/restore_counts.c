/*
 * restore_counts.c
 *		Notices when a rollup's definition and its rows come from different dumps.
 *
 * The definition lists the windows that were frozen when it was dumped.  Later rows may
 * have more, which a refresh would replace with what is left of their source.  Nothing
 * tells those from windows that were merely behind.  So the definition also has the
 * number of rows of the rollup and of its source, and if a restore brings other numbers,
 * the rollup is not refreshed until ced.dump_state or its owner says what is frozen.
 *
 * A restore cannot be refused instead: ced.dump_state may come after the rows, and with
 * --inserts no statement is known to be the last.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "rollup/restore_counts.h"
#include "server/catalog.h"

/* Positions of the columns of ced.expected */
enum
{
	EXPECTED_ROLLUP,
	EXPECTED_RELATION,
	EXPECTED_ROWS,
	EXPECTED_OUTCOME,
	EXPECTED_COLUMNS
};

typedef enum Outcome
{
	PENDING = 'p',
	SAME = 's',
	DIFFERENT = 'd',
	WAIVED = 'w' /* in a row of its own, since other jobs may be replacing the others */
} Outcome;

typedef struct Verdict
{
	bool has_rows;
	bool is_waived;
	Oid differing;
} Verdict;

/* The rows that this session has restored.  The table itself may have others' changes too. */
typedef struct Tally
{
	Oid rollup;
	Oid relid;
	int64 rows;
} Tally;

static List *tallies = NIL;

static void
record(Oid rollup, Oid relid, int64 rows, Outcome outcome)
{
	ced_catalog_insert("expected",
					   (Datum[]){ObjectIdGetDatum(rollup), ObjectIdGetDatum(relid),
								 Int64GetDatum(rows), CharGetDatum(outcome)},
					   NULL, GetCurrentCommandId(true));
}

void
ced_counts_expect(const CedRollup *rollup, int64 rows, int64 source_rows)
{
	int64 present = ced_count_rows(rollup->source, SnapshotSelf);

	record(rollup->relid, rollup->relid, rows, PENDING);
	record(rollup->relid, rollup->source, source_rows,
		   present == 0 || present == source_rows ? PENDING : DIFFERENT);
}

void
ced_counts_waive(Oid rollup)
{
	record(rollup, rollup, 0, WAIVED);
}

/* NULL if an earlier session has restored the table in full. */
static Tally *
tally_for(Oid rollup, Oid relid, Outcome outcome)
{
	MemoryContext caller;
	Tally *tally;
	ListCell *cell;

	foreach(cell, tallies)
		if ((tally = lfirst(cell))->rollup == rollup && tally->relid == relid)
			return tally;
	if (outcome == SAME)
		return NULL;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	tallies = lappend(tallies, tally = palloc(sizeof(Tally)));
	MemoryContextSwitchTo(caller);
	*tally = (Tally){rollup, relid, 0};
	return tally;
}

static void
compare(CedCatalogScan *scan, bool is_routed, uint64 added)
{
	Oid rollup = DatumGetObjectId(scan->values[EXPECTED_ROLLUP]);
	Oid relid = DatumGetObjectId(scan->values[EXPECTED_RELATION]);
	int64 expected = DatumGetInt64(scan->values[EXPECTED_ROWS]);
	Outcome before = DatumGetChar(scan->values[EXPECTED_OUTCOME]);
	Tally *tally = before != WAIVED ? tally_for(rollup, relid, before) : NULL;
	Outcome outcome;

	if (tally == NULL)
		return;
	tally->rows = is_routed ? ced_count_rows(relid, SnapshotSelf) : tally->rows + (int64) added;

	/* The rows were for other partitions, or the rollup has none to lose. */
	if (tally->rows == 0 && (is_routed || relid == rollup))
		return;
	outcome = tally->rows == expected ? SAME : DIFFERENT;
	if (outcome == before)
		return;
	ced_catalog_delete(scan, GetCurrentCommandId(true));
	record(rollup, relid, expected, outcome);
}

void
ced_counts_note(Oid relid, uint64 rows)
{
	bool is_routed = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;
	List *targets;
	Snapshot snapshot;
	CedCatalogScan scan;

	if (!(is_routed || ced_is_our_table(relid)) || !ced_catalog_has("expected"))
		return;
	targets = is_routed ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid);
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	ced_catalog_begin(&scan, "expected", RowExclusiveLock, snapshot, CED_EVERY_OWNER, 0, NULL);
	while (ced_catalog_next(&scan))
		if (list_member_oid(targets, DatumGetObjectId(scan.values[EXPECTED_RELATION])))
			compare(&scan, is_routed, rows);
	ced_catalog_end(&scan);
	UnregisterSnapshot(snapshot);
}

static Verdict
verdict_on(Oid rollup, Snapshot snapshot)
{
	Verdict verdict = {0};
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "expected", AccessShareLock, snapshot, rollup, 0, NULL);
	while (ced_catalog_next(&scan))
	{
		Oid relid = DatumGetObjectId(scan.values[EXPECTED_RELATION]);
		Outcome outcome = DatumGetChar(scan.values[EXPECTED_OUTCOME]);

		verdict.has_rows |= relid == rollup && outcome != WAIVED && outcome != PENDING;
		verdict.is_waived |= outcome == WAIVED;
		if (outcome == DIFFERENT)
			verdict.differing = relid;
	}
	ced_catalog_end(&scan);
	return verdict;
}

bool
ced_counts_has_rows(Oid rollup)
{
	return verdict_on(rollup, SnapshotSelf).has_rows;
}

void
ced_counts_check(const CedRollup *rollup, Snapshot snapshot)
{
	Verdict verdict = verdict_on(rollup->relid, snapshot);

	if (verdict.has_rows && OidIsValid(verdict.differing) && !verdict.is_waived)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("restored rollup \"%s\" does not know which of its windows are frozen",
				   get_rel_name(rollup->relid)),
			errdetail("The rows of \"%s\" are not those of the dump that defined the rollup.",
					  get_rel_name(verdict.differing)),
			errhint(
				"Once the restore has ended, call ced.attach_rollup with the time from which the source has all rows."));
}
