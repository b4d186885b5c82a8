/*
 * estimate.c
 *		Sizes and costs.
 *
 * The manifest knows how many rows lie in a time range, including the newest
 * ones, which no histogram has seen yet.  Statistics answer for the rest, and
 * overrule it where stray times have stretched a segment.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"

#include "plan/estimate.h"
#include "plan/time_share.h"
#include "store/fleet.h"
#include "store/manifest.h"

/* In units of cpu_operator_cost */
#define VALUE_COST 0.03
#define PAGE_COST 100
#define SEGMENT_COST 1500
#define STARTUP_COST 1500

/* By these factors, statistics must contradict the manifest's rows and span to overrule them. */
#define STRAY_FACTOR 2
#define STRAY_SPAN 100

Cost
ced_value_cost(void)
{
	return VALUE_COST * cpu_operator_cost;
}

Cost
ced_page_cost(void)
{
	return PAGE_COST * cpu_operator_cost;
}

Cost
ced_segment_cost(void)
{
	return SEGMENT_COST * cpu_operator_cost;
}

/* Narrows [low, high] by a comparison of the time with a constant, if the clause is one. */
static bool
narrow_times(PlannerInfo *root, RelOptInfo *rel, CedTable *table, Node *clause, int64 *low,
			 int64 *high)
{
	CedTranslator *t = ced_translator_create(table, NULL);
	List *lifted = NIL;
	Ced__ScanSpec *spec;
	int64 first;
	int64 last;
	int predicate;

	if (!IsA(clause, OpExpr))
		return false;
	clause = ced_plan_lift(root, rel->relid, estimate_expression_value(root, clause), &lifted);
	if (lifted != NIL || (predicate = ced_translate_predicate(t, clause)) < 0)
		return false;
	spec = ced_translator_finish(t);
	spec->filter = ced_number_array(list_make1_int(predicate), &spec->n_filter);
	ced_spec_time_bounds(spec, &first, &last);
	*low = Max(*low, first);
	*high = Min(*high, last);
	return first < last && (first > PG_INT64_MIN || last < PG_INT64_MAX);
}

/* Of the rows in the segments that a range of time overlaps, the ones that it has at least. */
static double
least_rows(const CedTimeShares *shares, double low, double high, double overlapping)
{
	if (shares->nbuckets == 0)
		return overlapping * DEFAULT_RANGE_INEQ_SEL;
	return Min(ced_time_shares_count(shares, low, high), overlapping);
}

/* The part of [first, last] that lies in [low, high] */
static double
share_within(int64 first, int64 last, int64 low, int64 high)
{
	return Max((double) Min(last, high) - (double) Max(first, low) + 1, 0) /
		   ((double) last - (double) first + 1);
}

/* A fleet has too many segments to look at. */
static void
measure_fleet(CedRelInfo *info, int64 low, int64 high)
{
	ListCell *cell;

	foreach(cell, ced_fleet_archives(info->table, GetActiveSnapshot()))
	{
		const CedArchive *archive = lfirst(cell);
		double share = share_within(archive->min_time, archive->max_time, low, high);

		info->rows += share * (double) archive->rows;
		info->bytes += share * (double) archive->bytes;
		info->segments += ceil(share * (double) archive->segments);
		info->time_span = Max(info->time_span, (double) Min(archive->max_time, high) -
												   (double) Max(archive->min_time, low));
	}
}

static void
measure_range(CedRelInfo *info, int64 low, int64 high, double analyzed_rows)
{
	CedSegmentList *list = ced_manifest_list_range(info->table->relid, SnapshotSelf, low, high);
	CedTimeShares shares = ced_time_shares(info->table, analyzed_rows);
	double earliest = INFINITY;
	double latest = -INFINITY;
	double overlapping = 0;
	double least;

	for (int i = 0; i < list->count; i++)
	{
		const CedSegmentInfo *segment = &list->items[i];
		double from = (double) Max(segment->min_time, low);
		double to = (double) Min(segment->max_time, high);
		double share = share_within(segment->min_time, segment->max_time, low, high);

		overlapping += segment->nrows - segment->ndeleted;
		info->rows += share * (segment->nrows - segment->ndeleted);
		info->bytes += (double) segment->size;
		info->segments += segment->file_xid != 0 ? 1 : 0.2;
		earliest = Min(earliest, from);
		latest = Max(latest, to);
	}
	if (overlapping == 0)
		return;
	least = least_rows(&shares, earliest, latest, overlapping);
	if (least > info->rows * STRAY_FACTOR)
		info->rows = least;
	info->bytes *= info->rows / overlapping;
	info->time_span = Max(latest - earliest, 0);
	if (shares.nbuckets > 0 && info->time_span > STRAY_SPAN * info->rows / shares.density)
		info->time_span = info->rows / shares.density;
}

void
ced_get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	CedRelInfo *info = rel->fdw_private = palloc0(sizeof(CedRelInfo));
	int64 low = PG_INT64_MIN;
	int64 high = PG_INT64_MAX;
	double own_rows;
	ListCell *cell;

	/* Core refuses this for a foreign table, but overlooks it for a partition or a child. */
	if (planner_rt_fetch(rel->relid, root)->tablesample != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot apply TABLESAMPLE to ced_fdw table \"%s\"", get_rel_name(relid)),
				errhint("Use a condition such as random() < 0.01."));

	info->table = ced_table_open(relid, NoLock);
	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &info->needed);
	foreach(cell, rel->baserestrictinfo)
		if (!narrow_times(root, rel, info->table, (Node *) lfirst_node(RestrictInfo, cell)->clause,
						  &low, &high))
			info->other_clauses = lappend(info->other_clauses, lfirst(cell));
	if (info->table->options.paths != NULL)
		measure_fleet(info, low, high);
	else
		measure_range(info, low, high, rel->tuples);
	ced_table_close(info->table);

	/* A plan may be kept while an empty table fills. */
	own_rows = info->segments > 0 || rel->tuples > 0 ? info->rows : CED_PAGE_ROWS;
	rel->tuples =
		low == PG_INT64_MIN && high == PG_INT64_MAX ? own_rows : Max(rel->tuples, own_rows);
	rel->pages = (BlockNumber) ceil(info->bytes / BLCKSZ);
	info->rows = own_rows;
	rel->rows = clamp_row_est(
		own_rows * clauselist_selectivity(root, info->other_clauses, 0, JOIN_INNER, NULL));
}

bool
ced_is_our_rel(const RelOptInfo *rel)
{
	return IS_SIMPLE_REL(rel) && rel->fdwroutine != NULL &&
		   rel->fdwroutine->GetForeignRelSize == ced_get_rel_size;
}

double
ced_estimate_series(PlannerInfo *root, RelOptInfo *rel)
{
	const CedTable *table = ((CedRelInfo *) rel->fdw_private)->table;
	double series = 1;

	/* Further columns often only describe a device, so take the one with the most values. */
	for (int i = 0; i < table->layout.nseries_columns; i++)
	{
		AttrNumber attnum = table->columns[table->layout.series_columns[i]].attnum;
		Var *column = makeVar((int) rel->relid, attnum, InvalidOid, -1, InvalidOid, 0);
		VariableStatData statistics;
		bool is_default;
		double values;

		get_atttypetypmodcoll(table->relid, attnum, &column->vartype, &column->vartypmod,
							  &column->varcollid);
		examine_variable(root, (Node *) column, 0, &statistics);
		values = get_variable_numdistinct(&statistics, &is_default);
		ReleaseVariableStats(statistics);
		series = Max(series, values);
	}
	return series;
}

/* Rows are sorted by series and time, so clauses on those columns rule out whole pages. */
static bool
skips_pages(const CedTable *table, const Bitmapset *attributes)
{
	Bitmapset *sorted = bms_make_singleton(ced_table_time_column(table)->attnum -
										   FirstLowInvalidHeapAttributeNumber);

	for (int i = 0; i < table->layout.nseries_columns; i++)
		sorted = bms_add_member(sorted, table->columns[table->layout.series_columns[i]].attnum -
											FirstLowInvalidHeapAttributeNumber);
	return bms_is_subset(attributes, sorted);
}

CedEffort
ced_estimate_effort(PlannerInfo *root, RelOptInfo *rel, List *pushed)
{
	const CedRelInfo *info = rel->fdw_private;
	List *skipping = NIL;
	int filters = 0;
	CedEffort effort;
	ListCell *cell;

	foreach(cell, pushed)
	{
		RestrictInfo *clause = lfirst(cell);
		Bitmapset *attributes = NULL;

		pull_varattnos((Node *) clause->clause, rel->relid, &attributes);
		if (!skips_pages(info->table, attributes))
			filters += bms_num_members(attributes);
		else if (list_member_ptr(info->other_clauses, clause) ||
				 !list_member_ptr(rel->baserestrictinfo, clause))
			skipping = lappend(skipping, clause);
	}
	effort.rows_read =
		info->rows * clauselist_selectivity(root, skipping, (int) rel->relid, JOIN_INNER, NULL);
	effort.rows_read = Max(effort.rows_read, Min(info->rows, CED_PAGE_ROWS));
	effort.startup = STARTUP_COST * cpu_operator_cost;
	effort.run = info->segments * SEGMENT_COST * cpu_operator_cost +
				 effort.rows_read * filters * ced_value_cost();
	return effort;
}

int
ced_estimate_workers(RelOptInfo *rel, double *divisor)
{
	int workers =
		rel->consider_parallel && rel->lateral_relids == NULL
			? compute_parallel_worker(rel, rel->pages, -1, max_parallel_workers_per_gather)
			: 0;

	/* As in core, the leader has less time of its own the more workers it serves. */
	*divisor = workers + (parallel_leader_participation ? Max(1 - 0.3 * workers, 0) : 0);
	return workers;
}
