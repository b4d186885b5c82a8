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

static jmp_buf *handler;
static bool has_sqlstate;
static char message[512];
static char caught[sizeof(message)]; /* a copy, which the next error may quote */

const char *
shim_try(void (*body)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context = AllocSetContextCreate(caller, "try", ALLOCSET_DEFAULT_SIZES);
	jmp_buf *outer = handler;
	const char *volatile error = caught;
	jmp_buf here;

	if (setjmp(here) == 0)
	{
		handler = &here;
		CurrentMemoryContext = context;
		body(arg);
		error = NULL;
	}
	handler = outer;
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
	has_sqlstate = false;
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
	if (handler != NULL && has_sqlstate)
	{
		memcpy(caught, message, sizeof(message));
		longjmp(*handler, 1);
	}
	fprintf(stderr, "%s:%d: unexpected error:%s\n", filename, lineno, message);
	abort();
}

int
errcode(int sqlerrcode)
{
	has_sqlstate = true;
	return 0;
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
