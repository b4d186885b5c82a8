/*
 * unreadable.c
 *		The way back from a reader that has met damage.
 */
#include "postgres.h"

#include "format/unreadable.h"

typedef struct Search
{
	sigjmp_buf back;
	MemoryContext context;
	char *volatile damage;

	/* The way back must pass no PG_TRY block, and no callback for an error's context. */
	sigjmp_buf *exception_stack;
	ErrorContextCallback *context_stack;
} Search;

static Search *current = NULL;

void
ced_unreadable(int sqlstate, const char *message, const char *detail, const char *hint)
{
	if (current == NULL || current->exception_stack != PG_exception_stack ||
		current->context_stack != error_context_stack)
		ereport(ERROR, errcode(sqlstate), errmsg("%s", message),
				detail != NULL ? errdetail_internal("%s", detail) : 0,
				hint != NULL ? errhint("%s", hint) : 0);
	MemoryContextSwitchTo(current->context);
	current->damage = detail != NULL ? psprintf("%s: %s", message, detail) : pstrdup(message);
	siglongjmp(current->back, 1);
}

static void
run(Search *search, void (*read)(void *), void *argument)
{
	search->exception_stack = PG_exception_stack;
	search->context_stack = error_context_stack;
	current = search;
	if (sigsetjmp(search->back, 0) == 0)
		read(argument);
}

char *
ced_find_damage(void (*read)(void *), void *argument)
{
	Search *outer = current;
	Search search = {.context = CurrentMemoryContext};

	PG_TRY();
	{
		run(&search, read, argument);
	}
	PG_FINALLY();
	{
		current = outer;
	}
	PG_END_TRY();
	return search.damage;
}

void
ced_damaged(const char *name, const char *detail)
{
	ced_unreadable(ERRCODE_DATA_CORRUPTED, psprintf("%s is damaged", name), detail, NULL);
}
