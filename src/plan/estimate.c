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
#include "catalog/pg_statistic.h"
#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "fleet/fleet.h"
#include "plan/estimate.h"
#include "server/settings.h"
#include "store/manifest.h"

/* By these factors, statistics must contradict the manifest's rows and span to overrule them. */
#define STRAY_FACTOR 2
#define STRAY_SPAN 100

/* So few groups take no time to speak of. */
#define FEW_GROUPS 2000

/* A bucket at either end is not believed if it is this many times as wide as the median. */
#define STRAY_WIDTHS 100

/*
 * How a table's rows are spread over time, by its statistics.  The manifest has only the
 * first and last time of each segment.  One row from a device with a wrong clock stretches
 * those over decades, but leaves a histogram much as it was.
 */
typedef struct TimeShares
{
	int nbuckets; /* 0 if the table has no histogram */
	double *bounds;
	double bucket_rows;
	double density; /* rows in a unit of time, in the median bucket */
} TimeShares;

static int
compare_widths(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

static double
median_width(const double *bounds, int nbuckets)
{
	double *widths = palloc(nbuckets * sizeof(double));

	for (int i = 0; i < nbuckets; i++)
		widths[i] = bounds[i + 1] - bounds[i];
	qsort(widths, nbuckets, sizeof(double), compare_widths);
	return Max(widths[nbuckets / 2], 1);
}

/* The outer bounds are the extremes of a sample, and may be stray rows themselves. */
static void
trim_strays(TimeShares *shares, double width)
{
	double *first = shares->bounds;
	double *last = shares->bounds + shares->nbuckets;

	if (first[1] - first[0] > STRAY_WIDTHS * width)
		first[0] = first[1] - width;
	if (last[0] - last[-1] > STRAY_WIDTHS * width)
		last[0] = last[-1] + width;
}

static TimeShares
read_time_shares(const CedTable *table, double analyzed_rows)
{
	const CedTableColumn *time = ced_table_time_column(table);
	HeapTuple statistics = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table->relid),
										   Int16GetDatum(time->attnum), BoolGetDatum(false));
	TimeShares shares = {0};
	AttStatsSlot histogram;
	double width;

	if (!HeapTupleIsValid(statistics))
		return shares;
	if (get_attstatsslot(&histogram, statistics, STATISTIC_KIND_HISTOGRAM, InvalidOid,
						 ATTSTATSSLOT_VALUES) &&
		histogram.nvalues > 1 && analyzed_rows > 0)
	{
		shares.nbuckets = histogram.nvalues - 1;
		shares.bounds = palloc(histogram.nvalues * sizeof(double));
		for (int i = 0; i < histogram.nvalues; i++)
			shares.bounds[i] = (double) ced_codec_number(&time->codec, histogram.values[i]);
		shares.bucket_rows = analyzed_rows / shares.nbuckets;
		width = median_width(shares.bounds, shares.nbuckets);
		shares.density = shares.bucket_rows / width;
		trim_strays(&shares, width);
	}
	free_attstatsslot(&histogram);
	ReleaseSysCache(statistics);
	return shares;
}

/* The rows in [low, high].  After the histogram's end, they are taken to keep coming as before. */
static double
count_by_shares(const TimeShares *shares, double low, double high)
{
	const double *bounds = shares->bounds;
	int last = shares->nbuckets - 1;
	double rows = Max(high - Max(low, bounds[last + 1]), 0) * shares->density;

	Assert(shares->nbuckets > 0);
	for (int i = 0; i <= last; i++)
	{
		double overlap = Min(high, bounds[i + 1]) - Max(low, bounds[i]) + 1;

		if (overlap > 0)
			rows += shares->bucket_rows * overlap / (bounds[i + 1] - bounds[i] + 1);
	}
	return rows;
}

/* Narrows [low, high] by a comparison of the time with a constant, if the clause is one. */
static bool
narrow_times(PlannerInfo *root, RelOptInfo *rel, Node *clause, int64 *low, int64 *high)
{
	CedTranslator *t = ced_trial(rel);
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
least_rows(const TimeShares *shares, double low, double high, double overlapping)
{
	if (shares->nbuckets == 0)
		return overlapping * DEFAULT_RANGE_INEQ_SEL;
	return Min(count_by_shares(shares, low, high), overlapping);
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
	CedTable *table = ced_table_open(info->table->relid, NoLock);
	ListCell *cell;

	foreach(cell, ced_fleet_archives(table, GetActiveSnapshot()))
	{
		const CedArchive *archive = lfirst(cell);
		double share = share_within(archive->min_time, archive->max_time, low, high);

		info->rows += share * (double) archive->rows;
		info->bytes += share * (double) archive->bytes;
		info->segments += ceil(share * (double) archive->segments);
		info->time_span = Max(info->time_span, (double) Min(archive->max_time, high) -
												   (double) Max(archive->min_time, low));
	}
	ced_table_close(table);
}

static void
measure_range(CedRelInfo *info, int64 low, int64 high, double analyzed_rows)
{
	CedSegmentList *list = ced_manifest_list_range(info->table->relid, SnapshotSelf, low, high);
	TimeShares shares = read_time_shares(info->table, analyzed_rows);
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

		overlapping += ced_live_rows(segment);
		info->rows += share * ced_live_rows(segment);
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
ced_estimate_size(PlannerInfo *root, RelOptInfo *rel)
{
	CedRelInfo *info = ced_rel_info(rel);
	int64 low = PG_INT64_MIN;
	int64 high = PG_INT64_MAX;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &info->needed);
	if (!info->is_measured)
	{
		foreach_ptr(RestrictInfo, clause, rel->baserestrictinfo)
			if (!narrow_times(root, rel, (Node *) clause->clause, &low, &high))
				info->other_clauses = lappend(info->other_clauses, clause);
		if (info->table->options.paths != NULL)
			measure_fleet(info, low, high);
		else
			measure_range(info, low, high, rel->tuples);

		/* A plan may be kept while an empty table fills. */
		if (info->segments <= 0 && rel->tuples <= 0)
			info->rows = CED_PAGE_ROWS;
		rel->tuples =
			low == PG_INT64_MIN && high == PG_INT64_MAX ? info->rows : Max(rel->tuples, info->rows);
		rel->pages = (BlockNumber) ceil(info->bytes / BLCKSZ);
		info->is_measured = true;
	}
	rel->rows = clamp_row_est(
		info->rows * clauselist_selectivity(root, info->other_clauses, 0, JOIN_INNER, NULL));
}

double
ced_estimate_series(PlannerInfo *root, RelOptInfo *rel)
{
	double series = 1;

	/* Further columns often only describe a device, so take the one with the most values. */
	ced_foreach_key(key, 1, rel)
	{
		AttrNumber attnum = ced_key_column(rel, key)->attnum;
		Var *column = makeVar((int) rel->relid, attnum, InvalidOid, -1, InvalidOid, 0);
		VariableStatData statistics;
		bool is_default;

		get_atttypetypmodcoll(ced_rel_info(rel)->table->relid, attnum, &column->vartype,
							  &column->vartypmod, &column->varcollid);
		examine_variable(root, (Node *) column, 0, &statistics);
		series = Max(series, get_variable_numdistinct(&statistics, &is_default));
		ReleaseVariableStats(statistics);
	}
	return series;
}

CedScanEstimate
ced_estimate_scan(PlannerInfo *root, RelOptInfo *rel, Relids outer)
{
	const CedRelInfo *info = ced_rel_info(rel);
	const ParamPathInfo *parameters = get_baserel_parampathinfo(root, rel, outer);
	CedScanEstimate scan = {.joined = parameters != NULL ? parameters->ppi_clauses : NIL,
							.rows = parameters != NULL ? parameters->ppi_rows : rel->rows};
	Bitmapset *sorted = NULL;
	List *skipping = NIL;
	int filters = 0;
	ListCell *cell;

	/* Rows are sorted by series and time, so clauses on those columns rule out whole pages. */
	ced_foreach_key(key, 0, rel)
		sorted = bms_add_member(sorted, ced_key_column(rel, key)->attnum -
											FirstLowInvalidHeapAttributeNumber);
	scan.clauses =
		ced_split_clauses(root, rel, list_concat_copy(rel->baserestrictinfo, scan.joined));
	foreach(cell, scan.clauses.pushed)
	{
		RestrictInfo *clause = lfirst(cell);
		Bitmapset *attributes = NULL;

		pull_varattnos((Node *) clause->clause, rel->relid, &attributes);
		if (!bms_is_subset(attributes, sorted))
			filters += bms_num_members(attributes);
		else if (list_member_ptr(info->other_clauses, clause) ||
				 !list_member_ptr(rel->baserestrictinfo, clause))
			skipping = lappend(skipping, clause);
	}
	scan.rows_read = info->rows * ced_selectivity(root, rel, skipping);
	scan.rows_read = Max(scan.rows_read, Min(info->rows, CED_PAGE_ROWS));
	scan.kept = ced_selectivity(root, rel, scan.clauses.local);
	scan.kept = Max(scan.kept, 1e-10);
	scan.made = Min(scan.rows / scan.kept, scan.rows_read);
	Assert(scan.made >= 0 && scan.kept <= 1);
	cost_qual_eval(&scan.local, scan.clauses.local, root);
	scan.startup = CED_STARTUP_COST;
	scan.run = info->segments * CED_SEGMENT_COST + scan.rows_read * filters * CED_VALUE_COST;
	return scan;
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

static double
count_windows(const Ced__Window *window, double span)
{
	double width =
		window->months > 0 ? window->months * 30.0 * USECS_PER_DAY : (double) window->width;

	return span / width + 1;
}

/* Infinite for the fields that are as fine as the time itself */
static double
count_field(Ced__Expr__Field field, double span)
{
	double days = span / USECS_PER_DAY + 1;

	switch (field)
	{
		case CED__EXPR__FIELD__MINUTE:
			return MINS_PER_HOUR;
		case CED__EXPR__FIELD__HOUR:
			return HOURS_PER_DAY;
		case CED__EXPR__FIELD__DATE:
			return days;
		case CED__EXPR__FIELD__DAY_OF_WEEK:
		case CED__EXPR__FIELD__ISO_DAY_OF_WEEK:
			return Min(days, 7);
		case CED__EXPR__FIELD__DAY:
			return Min(days, 31);
		case CED__EXPR__FIELD__DAY_OF_YEAR:
			return Min(days, 366);
		case CED__EXPR__FIELD__WEEK:
			return Min(days, 53);
		case CED__EXPR__FIELD__MONTH:
			return Min(days, MONTHS_PER_YEAR);
		case CED__EXPR__FIELD__QUARTER:
			return Min(days, 4);
		case CED__EXPR__FIELD__YEAR:
			return days / DAYS_PER_YEAR + 1;
		default:
			return INFINITY;
	}
}

/* For a function of the time alone that is not simply a window.  Its coarsest step decides. */
static double
count_times(const CedTranslator *t, double span)
{
	double count = INFINITY;

	foreach_ptr(const Ced__Expr, expr, t->exprs)
		if (expr->window != NULL)
			count = Min(count, count_windows(expr->window, span));
		else if (expr->op == CED__EXPR__OP__FIELD)
			count = Min(count, count_field(expr->field, span));
	return isinf(count) ? DEFAULT_NUM_DISTINCT : count;
}

/* The number of values that an expression can have at all, or 0 if that is not known. */
static double
count_outcomes(const CedTranslator *t, const Ced__Expr *expr)
{
	double count = 0;

	if (expr->type == BOOLOID)
		return 2;
	if (expr->op == CED__EXPR__OP__BUCKET)
		return (double) expr->n_bounds + 1;
	if (expr->op != CED__EXPR__OP__CHOOSE)
		return expr->op == CED__EXPR__OP__CONSTANT;
	for (size_t i = 0; i < expr->n_args; i++)
	{
		double of_branch = count_outcomes(t, ced_translated(t, (int) expr->args[i]));

		if (of_branch == 0)
			return 0;
		count += of_branch;
	}
	return count;
}

/*
 * Counts a key's values by what the engine would do to get them.  PostgreSQL takes an expression
 * to have as many values as its column, which for a function of the time is one for each row.
 */
CedGroupEstimate
ced_estimate_groups(PlannerInfo *root, RelOptInfo *rel, List *keys, double rows, double time_share)
{
	double span = ced_rel_info(rel)->time_span * time_share;
	CedGroupEstimate estimate = {.rows = rows};
	double windows = 1;
	double outcomes = 1;
	EstimationInfo how = {0};
	List *others = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		CedTranslator *t = ced_trial(rel);
		Node *expr = lfirst(cell);
		bool is_label;
		const Ced__GroupKey *key = ced_translate_key(t, ced_trial_form(root, rel, expr), &is_label);
		const Ced__Expr *input = key != NULL ? ced_translated(t, (int) key->expr) : NULL;
		bool is_column = input != NULL && input->op == CED__EXPR__OP__COLUMN;

		if (input == NULL || (is_column && key->window == NULL) ||
			(list_length(t->columns) > 1 && count_outcomes(t, input) == 0))
			others = lappend(others, expr);
		else if (input->op == CED__EXPR__OP__CONSTANT)
			windows = Max(windows, DEFAULT_NUM_DISTINCT); /* of a width not known yet */
		else if (count_outcomes(t, input) > 0)
			outcomes *= count_outcomes(t, input);
		else
		{
			double count =
				key->window != NULL ? count_windows(key->window, span) : count_times(t, span);

			windows = Max(windows, count);
			if (is_column && count > estimate.finest_window.count)
				estimate.finest_window =
					(CedWindowKey){expr, rel->relids, foreach_current_index(cell), count};
		}
	}
	if (others != NIL)
		outcomes *= estimate_num_groups(root, others, rows, NULL, &how);
	estimate.is_guess = (how.flags & SELFLAG_USED_DEFAULT) != 0;
	estimate.groups = clamp_row_est(Min(windows * outcomes, rows));
	return estimate;
}

/*
 * Decoding costs what it does in a series scan, and making no tuples saves the
 * rest.  Unless rows are filtered, only the pages on a group's border are decoded.
 */
Cost
ced_estimate_aggregation(RelOptInfo *rel, const CedTranslator *t, int nresults,
						 const CedScanEstimate *scan, const CedGroupEstimate *estimate)
{
	double rows = estimate->rows;
	int columns = bms_num_members(ced_rel_info(rel)->needed);
	bool filtered = rows < scan->rows_read * 0.9 || t->can_fail || t->predicates != NIL;
	double decoded = Min(scan->rows_read, (filtered ? rows : estimate->groups - 1) * CED_PAGE_ROWS);
	int computed = 0;
	ListCell *cell;

	foreach(cell, t->exprs)
		computed += ((const Ced__Expr *) lfirst(cell))->n_args > 0;
	return (decoded * columns + Min(decoded, rows) * (computed + nresults)) * CED_VALUE_COST +
		   estimate->groups * nresults * cpu_operator_cost / 4;
}

bool
ced_has_too_many_groups(const CedGroupEstimate *estimate)
{
	return ced_enable_vectorize && !estimate->is_guess && estimate->groups > FEW_GROUPS &&
		   estimate->groups * CED_ROWS_FOR_A_GROUP > estimate->rows;
}
