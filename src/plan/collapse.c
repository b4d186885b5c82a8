/*
 * collapse.c
 *		Rewrites a query so that one table's rows may be collapsed, finds the keys
 *		by which its scan may do so, and makes that scan's paths.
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
#include "optimizer/clauses.h"
#include "optimizer/joininfo.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/placeholder.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/aggregates.h"
#include "plan/build.h"
#include "plan/collapse.h"
#include "plan/estimate.h"
#include "plan/paths_grouped.h"
#include "plan/weights.h"

/* A scan must expect at least this many rows to a group. */
#define LEAST_GAIN 2

/* Guessed for the members of a jsonb, which statistics cannot count and only the scan reads fast */
#define ASSUMED_GAIN 20

typedef struct Rewrite
{
	List *aggregates;
	List *replacements;
} Rewrite;

static bool promises_gain(const CedWeights *weights);

static bool
collect_aggregates(Node *node, List **found)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
	{
		*found = list_append_unique(*found, node);
		return false;
	}

	/* The planner may already have copied such a call into a condition that ends the window. */
	if (IsA(node, WindowFunc) && OidIsValid(get_func_support(((WindowFunc *) node)->winfnoid)) &&
		contain_agg_clause(node))
		return true;
	return expression_tree_walker(node, collect_aggregates, found);
}

/* A volatile function is called once for each row, so it would notice. */
bool
ced_calls_volatile(PlannerInfo *root)
{
	ListCell *cell;

	foreach(cell, root->glob->subroots)
		if (lfirst(cell) != NULL &&
			contain_volatile_functions((Node *) lfirst_node(PlannerInfo, cell)->parse))
			return true;
	return contain_volatile_functions((Node *) root->parse);
}

static Node *
replace_aggregates(Node *node, Rewrite *rewrite)
{
	if (node != NULL && IsA(node, Aggref))
	{
		int i = 0;

		Assert(list_member(rewrite->aggregates, node));
		while (!equal(list_nth(rewrite->aggregates, i), node))
			i++;
		return copyObject((Node *) list_nth(rewrite->replacements, i));
	}

	/* The planner holds pointers to these. */
	if (node != NULL && IsA(node, WindowFunc))
	{
		WindowFunc *call = (WindowFunc *) node;

		call->args = (List *) replace_aggregates((Node *) call->args, rewrite);
		call->aggfilter = (Expr *) replace_aggregates((Node *) call->aggfilter, rewrite);
		return node;
	}
	return expression_tree_mutator(node, replace_aggregates, rewrite);
}

/* Also gives the new aggregates their numbers, which are the same for equal ones. */
static void *
rewritten(PlannerInfo *root, void *expr, Rewrite *rewrite)
{
	if (!contain_agg_clause(expr))
		return expr;
	expr = replace_aggregates(expr, rewrite);
	preprocess_aggrefs(root, expr);
	return expr;
}

/* By now the planner has aggregates in the select list, in HAVING and in its sort keys. */
static void
rewrite_query(PlannerInfo *root, Rewrite *rewrite)
{
	ListCell *cell;

	Assert(list_length(rewrite->replacements) == list_length(rewrite->aggregates));
	Assert(root->join_rel_list == NIL);
	root->agginfos = root->aggtransinfos = NIL;
	root->numOrderedAggs = 0;
	root->hasNonPartialAggs = root->hasNonSerialAggs = false;
	foreach(cell, root->processed_tlist)
	{
		TargetEntry *entry = lfirst(cell);

		entry->expr = rewritten(root, entry->expr, rewrite);
	}
	root->parse->havingQual = rewritten(root, root->parse->havingQual, rewrite);

	/* No join clause has an aggregate, so such a class consists of its first member. */
	foreach(cell, root->eq_classes)
	{
		const EquivalenceClass *class = lfirst(cell);
		EquivalenceMember *member = class->ec_members != NIL ? linitial(class->ec_members) : NULL;

		if (member != NULL && class->ec_sources == NIL)
			member->em_expr = rewritten(root, member->em_expr, rewrite);
	}
}

/*
 * Makes the table, and each of its partitions, return the placeholders.  Core has
 * finished with its own, which may bear on the order of joins.  Ours cannot: like
 * columns, they come from one scan and read nothing.
 */
static void
add_placeholders(PlannerInfo *root, const CedWeights *weights)
{
	List *placeholders = NIL;
	int width = 0;
	ListCell *cell;

	foreach(cell, weights->partials)
	{
		PlaceHolderInfo *info;

		ced_add_late_placeholder(root, ((CedPartial *) lfirst(cell))->placeholder, info);
		Assert(bms_equal(info->ph_eval_at, weights->rel->relids) && info->ph_lateral == NULL);
		info->ph_needed = bms_make_singleton(0);
		placeholders = lappend(placeholders, info->ph_var);
		width += info->ph_width;
	}
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *rel = root->simple_rel_array[i];
		Node *own = (Node *) placeholders;

		if (rel == NULL || ced_top_rel(root, rel) != weights->rel)
			continue;
		own = rel == weights->rel ? copyObject(own) : ced_adjust_for_partition(root, own, rel);
		rel->reltarget->exprs = list_concat(rel->reltarget->exprs, (List *) own);
		rel->reltarget->width += width;
		if (ced_is_our_rel(rel))
			ced_rel_info(rel)->weights = weights;
	}
}

/* Tells which outer joins may replace the table's row by NULLs, and whether any join counts it. */
static bool
joins_count_rows(const PlannerInfo *root, const RelOptInfo *top, Relids *nulling_joins)
{
	ListCell *cell;

	*nulling_joins = NULL;
	foreach(cell, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if (!bms_is_subset(top->relids, join->syn_righthand) &&
			!(join->jointype == JOIN_FULL && bms_is_subset(top->relids, join->syn_lefthand)))
			continue;
		if (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI)
			return false;
		*nulling_joins = bms_add_member(*nulling_joins, ced_outer_join_relid(join));
	}
	return true;
}

/* Weights do not multiply, so only one of the tables gets them: preferably one that is aggregated.
 */
static void
weigh_query(PlannerInfo *root, List *tables)
{
	const Query *query = root->parse;
	bool is_grouped = query->hasAggs || query->groupClause != NIL;
	CedWeights *weights;
	Rewrite rewrite = {0};
	Relids aggregated;
	ListCell *cell;

	if (!is_grouped &&
		(query->distinctClause == NIL || query->hasDistinctOn || query->hasWindowFuncs))
		return;

	/* A plan for min() and max() that is there already expects the aggregates as they are. */
	if (root->upper_rels[UPPERREL_GROUP_AGG] != NIL ||
		collect_aggregates((Node *) list_make2(root->processed_tlist, query->havingQual),
						   &rewrite.aggregates))
		return;
	weights = palloc0(sizeof(CedWeights));
	weights->root = root;
	aggregated = pull_varnos(root, (Node *) rewrite.aggregates);
	foreach(cell, tables)
		if (weights->rel == NULL ||
			(!bms_overlap(weights->rel->relids, aggregated) &&
			 bms_overlap(lfirst_node(RelOptInfo, cell)->relids, aggregated)))
			weights->rel = lfirst(cell);
	joins_count_rows(root, weights->rel, &weights->nulling_joins);
	weights->uses = is_grouped ? get_sortgrouplist_exprs(query->groupClause, root->processed_tlist)
							   : get_tlist_exprs(root->processed_tlist, true);

	/* No two rows of a series have the same time, or hardly. */
	foreach(cell, ced_is_our_rel(weights->rel) ? weights->uses : NIL)
		if (ced_column_of(weights->rel, lfirst(cell)) == ced_time_attnum(weights->rel))
			return;
	if ((is_grouped && ced_grouping_will_fit(root, weights->rel)) || ced_calls_volatile(root))
		return;
	foreach(cell, rewrite.aggregates)
		rewrite.replacements =
			lappend(rewrite.replacements, ced_weigh_aggregate(weights, lfirst(cell)));
	if (list_member_ptr(rewrite.replacements, NULL) || !promises_gain(weights))
		return;
	add_placeholders(root, weights);
	rewrite_query(root, &rewrite);
}

void
ced_collapse_prepare(const CedStep *step)
{
	static const CedWeights nothing = {0};
	PlannerInfo *root = step->root;
	List *counted = NIL;

	if (root->parse->commandType != CMD_SELECT || root->rowMarks != NIL)
		return;
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *rel = root->simple_rel_array[i];
		RelOptInfo *top = ced_is_our_rel(rel) ? ced_top_rel(root, rel) : NULL;

		/* A semi or anti join asks only whether there is a match. */
		if (top != NULL && !joins_count_rows(root, top, &(Relids){NULL}))
			ced_rel_info(rel)->weights = ced_calls_volatile(root) ? NULL : &nothing;
		else if (top != NULL && top->rtekind == RTE_RELATION)
			counted = list_append_unique_ptr(counted, top);
	}
	if (counted != NIL)
		weigh_query(root, counted);
}

typedef struct Collapsing
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RelOptInfo *top; /* the same, or the root of its partitions */
	CedScanEstimate scan;

	Relids hoped_for; /* the relations that a look-up might take values from */
	List *keys;
	bool conditional; /* what is constant in the current node may fail, or not be known yet */
	bool impossible;

	List *aggregates;
	List *placeholders; /* one for each of those */
} Collapsing;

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

	return var != NULL && ced_column_of(c->rel, var) > 0 ? var : NULL;
}

static bool
is_key(const Collapsing *c, Node *node)
{
	CedTranslator *t = ced_trial(c->rel);
	Var *column = only_column(c, node);
	List *lifted = NIL;
	Node *key;
	ListCell *cell;

	/* The least value of the column stands for the others, and the engine cannot order strings. */
	if (column == NULL || ced_translate_expr(t, (Node *) column) < 0 ||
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
	List *clauses = list_concat_copy(c->rel->baserestrictinfo, c->scan.joined);
	List *enforced = (List *) as_scanned((Node *) extract_actual_clauses(clauses, false), c->rel);
	ListCell *cell;
	ListCell *member_cell;

	/* A partition's own list lacks the clauses that lie above an outer join. */
	foreach(cell, c->top->joininfo)
	{
		const RestrictInfo *clause = lfirst(cell);
		Node *own = own_form(c, (Node *) clause->clause);
		bool may_look_up =
			c->hoped_for != NULL &&
			ced_translate_predicate(ced_trial(c->rel), ced_trial_form(root, c->rel, own)) >= 0;

		if (!(may_look_up || list_member(enforced, own)) ||
			!join_clause_is_movable_to(lfirst(cell), c->top))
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
	CedTranslator *t = ced_trial(c->rel);
	ListCell *cell;

	if (c->impossible || list_length(c->keys) > CED_MAX_KEYS)
		return NULL;
	foreach(cell, c->keys)
		if (ced_translate_exact_key(t, ced_trial_form(c->root, c->rel, lfirst(cell))) == NULL)
			return NULL;
	foreach(cell, c->aggregates)
		if (!ced_translate_aggregate(t, (Aggref *) ced_trial_form(c->root, c->rel, lfirst(cell)),
									 &(CedResult){0}))
			return NULL;
	return t;
}

/* A look-up fixes some keys, and may narrow the time. */
static CedGroupEstimate
estimate_groups(const Collapsing *c)
{
	AttrNumber time = ced_time_attnum(c->rel);
	double rows = c->scan.made;
	List *keys = c->keys;
	double time_share = 1;
	bool guessed = false;
	CedGroupEstimate estimate;
	ListCell *cell;

	foreach(cell, c->scan.joined)
	{
		RestrictInfo *clause = lfirst(cell);
		Bitmapset *columns = NULL;

		pull_varattnos((Node *) clause->clause, c->rel->relid, &columns);
		if (clause->mergeopfamilies != NIL)
			keys = list_difference(keys, ((OpExpr *) clause->clause)->args);
		else if (bms_is_member(time - FirstLowInvalidHeapAttributeNumber, columns))
			time_share *= ced_selectivity(c->root, c->rel, list_make1(clause));
	}
	estimate = ced_estimate_groups(c->root, c->rel, keys, rows, time_share);
	foreach(cell, keys)
	{
		bool is_time = only_column(c, lfirst(cell))->varattno == time;

		if (is_time && IsA(lfirst(cell), Var))
			return (CedGroupEstimate){.rows = rows, .groups = rows};
		guessed |= exprType(lfirst(cell)) == JSONBOID && !IsA(lfirst(cell), Var);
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

/* Finds the keys and the partials.  NULL unless collapsing is possible, and of use. */
static const CedTranslator *
prepare(Collapsing *c, const CedWeights *weights, Relids outer, CedGroupEstimate *estimate)
{
	int least_gain = LEAST_GAIN;
	const CedTranslator *t;

	Assert(weights->rel == NULL ? weights->partials == NIL : weights->rel == c->top);
	if (hides_rows(c->root, c->scan.clauses.local))
		return NULL;
	use(c, (Node *) weights->uses);
	use_in_joins(c);
	choose_partials(c, weights->partials, outer);
	c->conditional = true;
	find_keys((Node *) extract_actual_clauses(c->scan.clauses.local, false), c);
	c->keys = without_redundant_keys(c);
	if ((t = translate(c)) == NULL)
		return NULL;
	*estimate = estimate_groups(c);
	foreach_ptr(Node, key, c->keys)
		if (IsA(key, Var) && ced_type_kind(ced_stored_type(exprType(key))) == CED_FLOAT)
			least_gain = CED_ROWS_FOR_A_GROUP;
	if (estimate->groups * least_gain > estimate->rows || ced_has_too_many_groups(estimate))
		return NULL;
	return t;
}

/* Weights slow down the rows that are not collapsed.  So the largest table must stand to gain. */
static bool
promises_gain(const CedWeights *weights)
{
	PlannerInfo *root = weights->root;
	Collapsing c = {.root = root, .top = weights->rel};

	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *rel = root->simple_rel_array[i];

		if (rel != NULL && rel != c.top && rel->reloptkind == RELOPT_BASEREL &&
			have_relevant_joinclause(root, c.top, rel))
			c.hoped_for = bms_add_member(c.hoped_for, i);
		if (!ced_is_our_rel(rel) || ced_top_rel(root, rel) != c.top)
			continue;
		ced_estimate_size(root, rel);
		if (c.rel == NULL || rel->rows > c.rel->rows)
			c.rel = rel;
	}
	if (c.rel == NULL)
		return false;
	c.scan = ced_estimate_scan(root, c.rel, NULL);
	return prepare(&c, weights, c.hoped_for, &(CedGroupEstimate){0}) != NULL;
}

static void
add_collapsed_path(PlannerInfo *root, RelOptInfo *rel, Relids outer)
{
	Collapsing c = {.root = root,
					.rel = rel,
					.top = ced_top_rel(root, rel),
					.scan = ced_estimate_scan(root, rel, outer)};
	CedGroupEstimate estimate;
	const CedTranslator *t = prepare(&c, ced_rel_info(rel)->weights, outer, &estimate);
	Cost startup;

	if (t == NULL)
		return;
	startup = c.scan.startup + c.scan.run + c.scan.local.startup +
			  ced_estimate_aggregation(rel, t, list_length(c.keys) + list_length(c.aggregates),
									   &c.scan, &estimate);
	add_path(rel,
			 (Path *) create_foreignscan_path(
				 root, rel, NULL, CED_PATH_ROWS(clamp_row_est(estimate.groups * c.scan.kept)),
				 startup, startup + estimate.groups * (cpu_tuple_cost + c.scan.local.per_tuple),
				 NIL, outer, NULL,
				 CED_PATH_PRIVATE(list_make3(c.keys, c.aggregates, c.placeholders))));
}

/* One for the plain scan, and one for each look-up. */
void
ced_add_collapsed_paths(const CedStep *step)
{
	ListCell *cell;

	if (ced_rel_info(step->rel)->weights == NULL || !bms_is_empty(step->rel->lateral_relids))
		return;
	add_collapsed_path(step->root, step->rel, NULL);
	foreach(cell, step->rel->ppilist)
		add_collapsed_path(step->root, step->rel, lfirst_node(ParamPathInfo, cell)->ppi_req_outer);
}

static bool
is_collapsed(const Path *path)
{
	ListCell *cell;

	foreach(cell, IsA(path, AppendPath) ? ((AppendPath *) path)->subpaths : NIL)
		if (is_collapsed(lfirst(cell)))
			return true;
	if (IsA(path, MemoizePath))
		return is_collapsed(((MemoizePath *) path)->subpath);
	return IsA(path, ForeignPath) && ced_is_our_rel(path->parent) &&
		   ((ForeignPath *) path)->fdw_private != NIL;
}

/* Core sizes a join by its relations, not by their paths. */
void
ced_collapse_resize_rel(const CedStep *step)
{
	ListCell *cell;

	foreach(cell, step->rel->pathlist)
	{
		const Path *path = lfirst(cell);

		if (path->param_info == NULL && is_collapsed(path))
			step->rel->rows = Min(step->rel->rows, path->rows);
	}
}

void
ced_collapse_resize_join(const CedStep *step)
{
	ListCell *cell;

	foreach(cell, step->rel->pathlist)
	{
		JoinPath *loop = lfirst(cell);
		double most;

		if (!IsA(loop, NestPath) || !is_collapsed(loop->innerjoinpath))
			continue;
		most = loop->outerjoinpath->rows * loop->innerjoinpath->rows;
		loop->path.rows = Min(loop->path.rows, clamp_row_est(most));
	}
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

List *
ced_describe_collapsed(const ForeignPath *path, List *tlist, List *local, CedPlan *plan)
{
	List *needed = path->path.pathtarget->exprs;
	List *columns = list_union(
		NIL, pull_var_clause((Node *) list_make2(needed, local), PVC_RECURSE_PLACEHOLDERS));
	List *tuple = NIL;
	ListCell *cell;

	plan->kind = CED_PLAN_COLLAPSED;
	plan->has_group_by = true;
	plan->keys = list_copy(linitial(path->fdw_private));
	plan->aggregates = lsecond(path->fdw_private);
	Assert(list_length(plan->aggregates) == list_length(lthird(path->fdw_private)));

	/* A condition of a look-up also has columns of other tables. */
	foreach(cell, columns)
		if (lfirst_node(Var, cell)->varno == (int) path->path.parent->relid)
		{
			plan->outputs = lappend_int(plan->outputs, lfirst_node(Var, cell)->varattno);
			tuple = lappend(tuple, lfirst(cell));
		}
	foreach(cell, (List *) lthird(path->fdw_private))
		tuple = lappend(tuple, find_placeholder(needed, lfirst(cell)));

	/* Core may ask for all columns to save a projection.  The others stay NULL. */
	tuple = list_concat_unique(tuple, pull_var_clause((Node *) tlist, PVC_RECURSE_PLACEHOLDERS));
	return add_to_flat_tlist(NIL, tuple);
}
