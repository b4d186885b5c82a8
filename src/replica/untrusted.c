/*
 * untrusted.c
 *		Checks raw parse trees against a list of what is allowed.
 *
 * Analysis already runs input functions, and a default runs later as whoever inserts.  So names
 * are judged before either, by every object that they could stand for.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "replica/untrusted.h"

static void refuse(const char *text, const char *reason) __attribute__((noreturn));

static void
refuse(const char *text, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot take a definition from the cloud that %s", reason),
			errdetail("It says: %s", text),
			errhint("If that is right, create the table yourself. Then run ced.rebuild() again."));
}

/* Whoever has the user's privileges can gain nothing by them. */
static bool
is_trusted(Oid owner)
{
	return has_privs_of_role(owner, GetUserId());
}

static bool
is_harmless(Oid function)
{
	static const char *const generators[] = {"clock_timestamp", "gen_random_uuid", "random",
											 "uuidv4", "uuidv7"};
	const FormData_pg_proc *form =
		(Form_pg_proc) GETSTRUCT(SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function)));
	const char *name = NameStr(form->proname);

	if (function >= FirstGenbkiObjectId)
		return form->provolatile == PROVOLATILE_IMMUTABLE && !form->prosecdef &&
			   is_trusted(form->proowner);
	for (size_t i = 0; i < lengthof(generators); i++)
		if (strcmp(name, generators[i]) == 0)
			return true;

	/* These stable ones read tables, settings or other sessions. */
	return form->provolatile != PROVOLATILE_VOLATILE && strncmp(name, "pg_", 3) != 0 &&
		   strstr(name, "xml") == NULL && strcmp(name, "current_setting") != 0;
}

static void
check_function(List *name, const char *text)
{
	for (FuncCandidateList candidate =
			 FuncnameGetCandidates(name, -1, NIL, false, false, false, true);
		 candidate != NULL; candidate = candidate->next)
		if (!OidIsValid(candidate->oid) || !is_harmless(candidate->oid))
			refuse(text, psprintf("calls function %s", NameListToString(name)));
}

/* A built-in operator only computes. */
static void
check_operator(List *name, const char *text)
{
	for (FuncCandidateList candidate = OpernameGetCandidates(name, '\0', true); candidate != NULL;
		 candidate = candidate->next)
		if (candidate->oid >= FirstGenbkiObjectId &&
			(!OidIsValid(get_opcode(candidate->oid)) || !is_harmless(get_opcode(candidate->oid))))
			refuse(text, psprintf("uses operator %s", NameListToString(name)));
}

/* Its owner decides what its checks and casts run.  One that does not exist fails later. */
static void
check_type(List *name, const char *text)
{
	TypeName *bare = makeNode(TypeName);
	Type type;

	bare->names = name;
	bare->typemod = bare->location = -1;
	if ((type = LookupTypeName(NULL, bare, NULL, true)) == NULL)
		return;
	if (!is_trusted(((Form_pg_type) GETSTRUCT(type))->typowner))
		refuse(text, psprintf("uses another role's type %s", NameListToString(name)));
	ReleaseSysCache(type);
}

static bool check_node(Node *node, void *text);

static bool
check_constraint(const Constraint *constraint, void *text)
{
	ConstrType kind = constraint->contype;

	if ((kind != CONSTR_NOTNULL && kind != CONSTR_DEFAULT && kind != CONSTR_CHECK &&
		 kind != CONSTR_GENERATED && kind != CONSTR_IDENTITY) ||
		constraint->options != NIL)
		refuse(text, "has a constraint of another kind");
	return check_node(constraint->raw_expr, text);
}

static bool
check_node(Node *node, void *text)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Constraint:
			return check_constraint((Constraint *) node, text);
		case T_PartitionElem:
			if (((PartitionElem *) node)->opclass != NIL)
				refuse(text, "names an operator class");
			return check_node(((PartitionElem *) node)->expr, text);
		case T_ColumnDef:
			check_node((Node *) ((ColumnDef *) node)->constraints, text);
			break;
		case T_FuncCall:
			/* A type's name can be called too, as a cast. */
			check_function(((FuncCall *) node)->funcname, text);
			check_type(((FuncCall *) node)->funcname, text);
			break;
		case T_A_Expr:
			check_operator(((A_Expr *) node)->name, text);
			break;
		case T_SortBy:
			if (((SortBy *) node)->useOp != NIL)
				check_operator(((SortBy *) node)->useOp, text);
			break;
		case T_TypeName:
			check_type(((TypeName *) node)->names, text);
			break;
		case T_String:
			/* After a dot, as in ('text').name, it can call any function. */
			check_function(list_make1(node), text);
			break;
		case T_List:
		case T_Integer:
		case T_A_Const:
		case T_A_ArrayExpr:
		case T_A_Indices:
		case T_A_Indirection:
		case T_Alias:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_CollateClause:
		case T_ColumnRef:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NullTest:
		case T_RangeVar:
		case T_ResTarget:
		case T_RowExpr:
		case T_SelectStmt:
		case T_SQLValueFunction:
		case T_TypeCast:
			break;
		default:
			refuse(text, "has more than plain expressions");
	}
	return raw_expression_tree_walker(node, check_node, text);
}

/* Only the clause in question is ever taken from the statement, whatever else the text adds. */
static void *
parse(const char *before, const char *text, const char *after, NodeTag kind)
{
	List *statements;

	pg_verifymbstr(text, (int) strlen(text), false);
	statements = raw_parser(psprintf("%s%s\n%s", before, text, after), RAW_PARSE_DEFAULT);
	if (list_length(statements) != 1 || nodeTag(linitial_node(RawStmt, statements)->stmt) != kind)
		refuse(text, "is another statement");
	return linitial_node(RawStmt, statements)->stmt;
}

static void *
checked(void *node, const char *text)
{
	if (node == NULL)
		refuse(text, "is incomplete");
	check_node(node, unconstify(char *, text));
	return node;
}

List *
ced_untrusted_columns(const char *text)
{
	return checked(((CreateStmt *) parse("CREATE TABLE t (", text, ")", T_CreateStmt))->tableElts,
				   text);
}

Constraint *
ced_untrusted_constraint(const char *text)
{
	const AlterTableStmt *alter = parse("ALTER TABLE t ADD ", text, "", T_AlterTableStmt);
	Node *constraint = linitial_node(AlterTableCmd, alter->cmds)->def;

	return checked(IsA(constraint, Constraint) ? constraint : NULL, text);
}

PartitionSpec *
ced_untrusted_partition_key(const char *text)
{
	const CreateStmt *create = parse("CREATE TABLE t () PARTITION BY ", text, "", T_CreateStmt);

	checked(create->partspec->partParams, text);
	return create->partspec;
}

PartitionBoundSpec *
ced_untrusted_bound(const char *text)
{
	const CreateStmt *create = parse("CREATE TABLE t PARTITION OF p\n", text, "", T_CreateStmt);
	PartitionBoundSpec *bound = create->partbound;

	if (bound == NULL)
		refuse(text, "is incomplete");
	checked(list_make3(bound->listdatums, bound->lowerdatums, bound->upperdatums), text);
	return bound;
}

void
ced_untrusted_query(const char *text)
{
	checked(parse("", text, "", T_SelectStmt), text);
}

/* "public" is on the default path, so naming it gains nothing. */
void
ced_untrusted_search_path(const char *text)
{
	List *names;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(text), ',', &names))
		refuse(text, "has a malformed search path");
	foreach(cell, names)
	{
		HeapTuple schema = SearchSysCacheCopy1(NAMESPACENAME, CStringGetDatum(lfirst(cell)));

		if (schema != NULL && strcmp(lfirst(cell), "public") != 0 &&
			!is_trusted(((Form_pg_namespace) GETSTRUCT(schema))->nspowner))
			refuse(text, "searches another role's schema");
	}
}
