/*
 * errors.c
 *		ereport() as a jump back to shim_try().
 *
 * Bad input has to be reported with an SQLSTATE.  An error without one stands
 * for a bug of our own, and aborts the program.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "shim/shim.h"

volatile sig_atomic_t InterruptPending = false;

sigjmp_buf *PG_exception_stack = NULL;
ErrorContextCallback *error_context_stack = NULL;

static int sqlstate;
static char message[512];
static char caught[sizeof(message)]; /* a copy, which the next error may quote */

const char *
shim_try(void (*body)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context = AllocSetContextCreate(caller, "try", ALLOCSET_DEFAULT_SIZES);
	sigjmp_buf *outer = PG_exception_stack;
	const char *volatile error = caught;
	sigjmp_buf here;

	if (sigsetjmp(here, 0) == 0)
	{
		PG_exception_stack = &here;
		CurrentMemoryContext = context;
		body(arg);
		error = NULL;
	}
	PG_exception_stack = outer;
	CurrentMemoryContext = caller;
	MemoryContextDelete(context);
	return error;
}

void
ProcessInterrupts(void)
{
}

bool
errstart(int elevel, const char *domain)
{
	sqlstate = 0;
	message[0] = '\0';
	return elevel >= ERROR;
}

bool
errstart_cold(int elevel, const char *domain)
{
	return errstart(elevel, domain);
}

void
errfinish(const char *filename, int lineno, const char *funcname)
{
	if (PG_exception_stack != NULL && sqlstate != 0)
	{
		memcpy(caught, message, sizeof(message));
		pg_re_throw();
	}
	fprintf(stderr, "%s:%d: unexpected error:%s\n", filename, lineno, message);
	abort();
}

int
errcode(int sqlerrcode)
{
	sqlstate = sqlerrcode;
	return 0;
}

/* No input should make a file operation fail. */
int
errcode_for_file_access(void)
{
	return errcode(0);
}

int
geterrcode(void)
{
	return sqlstate;
}

void
pg_re_throw(void)
{
	siglongjmp(*PG_exception_stack, 1);
}

ErrorData *
CopyErrorData(void)
{
	ErrorData *error = palloc0(sizeof(ErrorData));

	error->sqlerrcode = sqlstate;
	error->message = pstrdup(caught);
	return error;
}

void
FlushErrorState(void)
{
}

#define TEXT_FUNCTION(name)                                                                        \
	int name(const char *fmt, ...)                                                                 \
	{                                                                                              \
		size_t used = strlcat(message, " ", sizeof(message) - 1);                                  \
		va_list args;                                                                              \
                                                                                                   \
		used = Min(used, sizeof(message) - 1);                                                     \
		va_start(args, fmt);                                                                       \
		vsnprintf(message + used, sizeof(message) - used, fmt, args);                              \
		va_end(args);                                                                              \
		return 0;                                                                                  \
	}

TEXT_FUNCTION(errmsg)
TEXT_FUNCTION(errmsg_internal)
TEXT_FUNCTION(errdetail)
TEXT_FUNCTION(errdetail_internal)
TEXT_FUNCTION(errhint)
