/*
 * paths_collapsed.c
 *		Finds the keys by which a scan may collapse its rows, and makes its path and plan.
 *
 * The scan's tuple has columns of the table, then partial aggregates.  Each key is
 * an expression on one column, and the tuple has that column of one of the rows
 * that it stands for.  So whatever is computed above comes out as for any of them.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#include "plan/aggregates.h"
#include "plan/build.h"
#include "plan/collapse.h"
#include "plan/group_estimate.h"
#include "plan/obstacles.h"
#include "plan/paths_collapsed.h"

/* A scan must expect at least this many rows to a group. */
#define LEAST_GAIN 2

/* Guessed for keys whose values statistics cannot count.  Collapsing in vain costs little. */
#define ASSUMED_GAIN 10

typedef struct Collapsing
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RelOptInfo *top; /* the same, or the root of its partitions */
	CedTable *table;
	List *clauses; /* that the scan enforces */

	List *keys;
	bool conditional; /* what is constant in the current node may fail, or not be known yet */
	bool impossible;

	List *aggregates;
	List *placeholders; /* one for each of those */
} Collapsing;

static set_rel_pathlist_hook_type next_rel_hook;
static set_join_pathlist_hook_type next_join_hook;

/* Drops the marks of outer joins, which the table's columns do not have in its scan. */
static Node *
as_scanned(Node *node, RelOptInfo *rel)
{
	const Var *var = (Var *) node;

	if (node != NULL && IsA(node, Var) && var->varno == (int) rel->relid)
		return (Node *) makeVar(var->varno, var->varattno, var->vartype, var->vartypmod,
								var->varcollid, 0);
	return expression_tree_mutator(node, as_scanned, rel);
}

/* For an expression that the query has on the top relation. */
static Node *
own_form(const Collapsing *c, Node *node)
{
	node = as_scanned(node, c->top);
	return c->top != c->rel ? ced_adjust_for_partition(c->root, node, c->rel) : node;
}

/* The one column of the table that an expression reads, if it reads nothing else. */
static Var *
only_column(const Collapsing *c, Node *node)
{
	List *vars = list_union(NIL, pull_var_clause(node, PVC_INCLUDE_PLACEHOLDERS));
	Var *var = list_length(vars) == 1 ? linitial(vars) : NULL;

	return var != NULL && IsA(var, Var) && var->varno == (int) c->rel->relid ? var : NULL;
}

static bool
is_key(const Collapsing *c, Node *node)
{
	CedTranslator *t = ced_translator_create(c->table, NULL);
	Var *column = only_column(c, node);
	List *lifted = NIL;
	Node *key;
	ListCell *cell;

	/* The least value of the column stands for the others, and the engine cannot order strings. */
	if (column == NULL || column->varattno <= 0 || ced_translate_expr(t, (Node *) column) < 0 ||
		ced_type_kind(ced_translated(t, 0)->type) == CED_BYTES)
		return false;
	key = ced_plan_lift(c->root, c->rel->relid, node, &lifted);
	foreach(cell, c->conditional ? lifted : NIL)
		if (!IsA(lfirst(cell), Param) || lfirst_node(Param, cell)->paramkind != PARAM_EXTERN)
			return false;
	return ced_translate_exact_key(t, key) != NULL;
}

/* For "column -> name" or "column ->> name", the former.  An object of such members stands for the
 * column. */
static Node *
member_key(const Collapsing *c, Node *node)
{
	List *args = NIL;
	Oid function = ced_called_function(node, &args);

	if ((function != F_JSONB_OBJECT_FIELD && function != F_JSONB_OBJECT_FIELD_TEXT) ||
		only_column(c, node) == NULL || !IsA(linitial(args), Var) || !IsA(lsecond(args), Const) ||
		((Const *) lsecond(args))->constisnull)
		return NULL;
	return ced_build_call(F_JSONB_OBJECT_FIELD, args);
}

static bool
find_keys(Node *node, Collapsing *c)
{
	bool conditional = c->conditional;

	if (node == NULL || (IsA(node, Var) && ((Var *) node)->varno != (int) c->rel->relid))
		return false;
	if (member_key(c, node) != NULL)
	{
		c->keys = list_append_unique(c->keys, member_key(c, node));
		return false;
	}
	if (IsA(node, Var) || (!IsA(node, List) && !IsA(node, TargetEntry) && !IsA(node, CaseWhen) &&
						   !IsA(node, RelabelType) && is_key(c, node)))
	{
		c->impossible |= IsA(node, Var) && ((Var *) node)->varattno <= 0;
		c->keys = list_append_unique(c->keys, node);
		return false;
	}
	c->conditional |= IsA(node, CaseExpr) || IsA(node, CoalesceExpr) || IsA(node, BoolExpr) ||
					  IsA(node, SubPlan) || IsA(node, AlternativeSubPlan);
	expression_tree_walker(node, find_keys, c);
	c->conditional = conditional;
	return false;
}

static void
use(Collapsing *c, Node *node)
{
	find_keys(own_form(c, node), c);
}

/* Everything between the scan and the grouping that may look at the table's columns. */
static void
use_in_joins(Collapsing *c)
{
	PlannerInfo *root = c->root;
	List *enforced =
		(List *) as_scanned((Node *) extract_actual_clauses(c->clauses, false), c->rel);
	ListCell *cell;
	ListCell *member_cell;

	/* A partition's own list lacks the clauses that lie above an outer join. */
	foreach(cell, c->top->joininfo)
	{
		const RestrictInfo *clause = lfirst(cell);
		Node *own = own_form(c, (Node *) clause->clause);

		if (!list_member(enforced, own) || !join_clause_is_movable_to(lfirst(cell), c->top))
			find_keys(own, c);
	}
	foreach(cell, root->eq_classes)
	{
		const EquivalenceClass *class = lfirst(cell);

		if (list_length(class->ec_sources) == 0 || (class->ec_has_const && !class->ec_broken))
			continue;
		foreach(member_cell, class->ec_members)
		{
			const EquivalenceMember *member = lfirst(member_cell);

			if (!member->em_is_child && bms_overlap(member->em_relids, c->top->relids))
				use(c, (Node *) member->em_expr);
		}
	}
	foreach(cell, root->placeholder_list)
		use(c, (Node *) lfirst_node(PlaceHolderInfo, cell)->ph_var->phexpr);
	for (int i = 1; i < root->simple_rel_array_size; i++)
		if (root->simple_rel_array[i] != NULL)
			use(c, (Node *) root->simple_rel_array[i]->lateral_vars);
}

/* Whether each row of the scan meets, at the top of the joins, the outer row that it was made for.
 */
static bool
keeps_outer_row(const Collapsing *c, Relids others)
{
	Relids involved = bms_union(others, c->top->relids);
	ListCell *cell;

	foreach(cell, c->root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if (join->jointype == JOIN_FULL || bms_overlap(join->syn_righthand, involved))
			return false;
	}

	/* A join of partitions would replace the outer relations. */
	return !(IS_OTHER_REL(c->rel) && enable_partitionwise_join);
}

static void
choose_partials(Collapsing *c, List *partials, Relids outer)
{
	ListCell *cell;

	foreach(cell, partials)
	{
		const CedPartial *partial = lfirst(cell);
		Aggref *aggregate = (Aggref *) own_form(c, (Node *) partial->aggregate);

		if (bms_is_empty(partial->others) ||
			(bms_is_subset(partial->others, outer) && keeps_outer_row(c, partial->others)))
		{
			c->aggregates = lappend(c->aggregates, aggregate);
			c->placeholders = lappend(c->placeholders, partial->placeholder);
		}
		else
			find_keys((Node *) list_make2(aggregate->args, aggregate->aggfilter), c);
	}
}

/* Beside a column, no expression on it tells any more. */
static List *
without_redundant_keys(const Collapsing *c)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, c->keys)
		if (IsA(lfirst(cell), Var) || !list_member(c->keys, only_column(c, lfirst(cell))))
			keys = lappend(keys, lfirst(cell));
	return keys;
}

/* NULL if the engine cannot do all of it. */
static CedTranslator *
translate(const Collapsing *c)
{
	CedTranslator *t = ced_translator_create(c->table, NULL);
	List *lifted = NIL;
	CedResult ignored;
	ListCell *cell;

	if (c->impossible || list_length(c->keys) > CED_MAX_KEYS)
		return NULL;
	foreach(cell, c->keys)
		if (ced_translate_exact_key(
				t, ced_plan_lift(c->root, c->rel->relid, lfirst(cell), &lifted)) == NULL)
			return NULL;
	foreach(cell, c->aggregates)
		if (!ced_translate_aggregate(
				t, (Aggref *) ced_plan_lift(c->root, c->rel->relid, lfirst(cell), &lifted),
				&ignored))
			return NULL;
	return t;
}

/* A look-up fixes some keys, and may narrow the time. */
static CedGroupEstimate
estimate_groups(const Collapsing *c, const ParamPathInfo *parameters, double rows)
{
	AttrNumber time = ced_table_time_column(c->table)->attnum;
	List *keys = c->keys;
	double time_share = 1;
	bool guessed = false;
	CedGroupEstimate estimate;
	ListCell *cell;

	foreach(cell, parameters != NULL ? parameters->ppi_clauses : NIL)
	{
		RestrictInfo *clause = lfirst(cell);
		Bitmapset *columns = NULL;

		pull_varattnos((Node *) clause->clause, c->rel->relid, &columns);
		if (clause->mergeopfamilies != NIL)
			keys = list_difference(keys, ((OpExpr *) clause->clause)->args);
		else if (bms_is_member(time - FirstLowInvalidHeapAttributeNumber, columns))
			time_share *=
				clause_selectivity(c->root, (Node *) clause, (int) c->rel->relid, JOIN_INNER, NULL);
	}
	estimate = ced_estimate_groups(c->root, c->rel, keys, rows, time_share);
	foreach(cell, keys)
	{
		bool is_time = only_column(c, lfirst(cell))->varattno == time;

		if (is_time && IsA(lfirst(cell), Var))
			return (CedGroupEstimate){.rows = rows, .groups = rows};
		guessed |= !is_time && !IsA(lfirst(cell), Var);
	}
	if (guessed)
		estimate.groups = Min(estimate.groups, clamp_row_est(rows / ASSUMED_GAIN));
	return estimate;
}

/*
 * Whether a policy or a barrier view's condition is among these clauses.  Until it has
 * been tested, nothing may be computed of a row: EXPLAIN would tell whether that failed,
 * and into how many groups it put the hidden rows.
 */
static bool
hides_rows(const PlannerInfo *root, List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
		if (lfirst_node(RestrictInfo, cell)->security_level < root->qual_security_level)
			return true;
	return false;
}

void
ced_add_collapsed_path(PlannerInfo *root, RelOptInfo *rel, Relids outer)
{
	const CedWeights *weights = ced_collapse_find(root, rel);
	Collapsing c = {.root = root, .rel = rel, .table = ((CedRelInfo *) rel->fdw_private)->table};
	ParamPathInfo *parameters;
	const CedTranslator *t;
	CedGroupEstimate estimate;
	CedClauses split;
	CedEffort effort;
	Selectivity kept;
	QualCost local;
	ListCell *cell;

	if (weights == NULL || !bms_is_empty(rel->lateral_relids))
		return;
	c.top =
		IS_OTHER_REL(rel) ? find_base_rel(root, bms_singleton_member(rel->top_parent_relids)) : rel;
	parameters = get_baserel_parampathinfo(root, rel, outer);
	c.clauses =
		list_concat_copy(rel->baserestrictinfo, parameters != NULL ? parameters->ppi_clauses : NIL);
	split = ced_split_clauses(root, rel, c.clauses);
	if (hides_rows(root, split.local))
		return;
	use(&c, (Node *) weights->uses);
	use_in_joins(&c);
	choose_partials(&c, weights->partials, outer);
	c.conditional = true;
	foreach(cell, split.local)
		find_keys((Node *) lfirst_node(RestrictInfo, cell)->clause, &c);
	c.keys = without_redundant_keys(&c);
	if ((t = translate(&c)) == NULL)
		return;

	kept =
		Max(clauselist_selectivity(root, split.local, (int) rel->relid, JOIN_INNER, NULL), 1e-10);
	effort = ced_estimate_effort(root, rel, split.pushed);
	estimate = estimate_groups(
		&c, parameters,
		Min((parameters != NULL ? parameters->ppi_rows : rel->rows) / kept, effort.rows_read));
	if (estimate.groups * LEAST_GAIN > estimate.rows)
		return;
	cost_qual_eval(&local, split.local, root);
	effort.startup +=
		effort.run + local.startup +
		ced_estimate_aggregation(rel, t, list_length(c.keys) + list_length(c.aggregates), &effort,
								 &estimate);
	add_path(rel, (Path *) create_foreignscan_path(
					  root, rel, NULL, CED_PATH_ROWS(clamp_row_est(estimate.groups * kept)),
					  effort.startup,
					  effort.startup + estimate.groups * (cpu_tuple_cost + local.per_tuple), NIL,
					  outer, NULL,
					  CED_PATH_PRIVATE(list_make4(makeInteger((int) c.table->relid), c.keys,
												  c.aggregates, c.placeholders))));
}

static bool
is_collapsed(PlannerInfo *root, const Path *path)
{
	ListCell *cell;

	foreach(cell, IsA(path, AppendPath) ? ((AppendPath *) path)->subpaths : NIL)
		if (is_collapsed(root, lfirst(cell)))
			return true;
	if (IsA(path, MemoizePath))
		return is_collapsed(root, ((MemoizePath *) path)->subpath);
	return IsA(path, ForeignPath) && ced_is_our_rel(path->parent) &&
		   ((ForeignPath *) path)->fdw_private != NIL;
}

/* Core sizes a join by its relations, not by their paths. */
static void
at_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry)
{
	ListCell *cell;

	if (next_rel_hook != NULL)
		next_rel_hook(root, rel, relid, entry);
	foreach(cell, rel->pathlist)
	{
		const Path *path = lfirst(cell);

		if (path->param_info == NULL && is_collapsed(root, path))
			rel->rows = Min(rel->rows, path->rows);
	}
}

static void
at_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
			  JoinType type, JoinPathExtraData *extra)
{
	ListCell *cell;

	if (next_join_hook != NULL)
		next_join_hook(root, join, outer, inner, type, extra);
	foreach(cell, join->pathlist)
	{
		JoinPath *loop = lfirst(cell);
		double most;

		if (!IsA(loop, NestPath) || !is_collapsed(root, loop->innerjoinpath))
			continue;
		most = loop->outerjoinpath->rows * loop->innerjoinpath->rows;
		loop->path.rows = Min(loop->path.rows, clamp_row_est(most));
	}
}

void
ced_collapsed_paths_init(void)
{
	next_rel_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = at_rel_paths;
	next_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = at_join_paths;
}

/* The scan's own form of one of the query's placeholders. */
static Node *
find_placeholder(List *needed, const PlaceHolderVar *wanted)
{
	ListCell *cell;

	foreach(cell, needed)
		if (IsA(lfirst(cell), PlaceHolderVar) &&
			lfirst_node(PlaceHolderVar, cell)->phid == wanted->phid)
			return lfirst(cell);
	elog(ERROR, "the scan does not return placeholder %u", wanted->phid);
}

ForeignScan *
ced_get_collapsed_plan(PlannerInfo *root, ForeignPath *path, List *tlist, CedClauses clauses)
{
	Index relid = path->path.parent->relid;
	List *pushed = extract_actual_clauses(clauses.pushed, false);
	List *local = extract_actual_clauses(clauses.local, false);
	List *needed = path->path.pathtarget->exprs;
	List *columns = list_union(
		NIL, pull_var_clause((Node *) list_make2(needed, local), PVC_RECURSE_PLACEHOLDERS));
	CedPlan plan = {.kind = CED_PLAN_COLLAPSED,
					.relid = (Oid) intVal(linitial(path->fdw_private)),
					.has_group_by = true};
	List *lifted = NIL;
	List *tuple = NIL;
	ListCell *cell;

	/* A condition of a look-up also has columns of other tables. */
	foreach(cell, columns)
		if (lfirst_node(Var, cell)->varno == (int) relid)
		{
			plan.outputs = lappend_int(plan.outputs, lfirst_node(Var, cell)->varattno);
			tuple = lappend(tuple, lfirst(cell));
		}
	foreach(cell, (List *) lfourth(path->fdw_private))
		tuple = lappend(tuple, find_placeholder(needed, lfirst(cell)));

	/* Core may ask for all columns to save a projection.  The others stay NULL. */
	tuple = list_concat_unique(tuple, pull_var_clause((Node *) tlist, PVC_RECURSE_PLACEHOLDERS));

	plan.obstacles = ced_find_obstacles(root, path->path.parent, clauses.local);
	plan.quals = (List *) ced_plan_lift(root, relid, (Node *) pushed, &lifted);
	foreach(cell, (List *) lsecond(path->fdw_private))
		plan.keys = lappend(plan.keys, ced_plan_lift(root, relid, lfirst(cell), &lifted));
	plan.aggregates = (List *) ced_plan_lift(root, relid, lthird(path->fdw_private), &lifted);
	return make_foreignscan(tlist, local, relid, lifted, ced_plan_pack(&plan),
							add_to_flat_tlist(NIL, tuple), NIL, NULL);
}
