/*
 * fake_resolver.c
 *		Preloaded into a test cluster, so that no name reaches a real resolver.
 *
 * "cloud.test" is the loopback address, "far.test" is $CED_FAR_ADDRESS, "slow.test"
 * is never answered, and no other name exists.  A blocking lookup of a name aborts the process.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

typedef int (*Lookup)(const char *, const char *, const struct addrinfo *, struct addrinfo **);

int
getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
			struct addrinfo **pai)
{
	struct in6_addr address;

	if (name != NULL && inet_pton(AF_INET, name, &address) != 1 &&
		inet_pton(AF_INET6, name, &address) != 1)
		abort();
	return ((Lookup) dlsym(RTLD_NEXT, "getaddrinfo"))(name, service, req, pai);
}

int
getaddrinfo_a(int mode, struct gaicb *list[], int ent, struct sigevent *sig)
{
	for (int i = 0; i < ent; i++)
	{
		const char *address = NULL;

		if (strcmp(list[i]->ar_name, "cloud.test") == 0)
			address = "127.0.0.1";
		else if (strcmp(list[i]->ar_name, "far.test") == 0)
			address = getenv("CED_FAR_ADDRESS");
		if (address != NULL &&
			getaddrinfo(address, NULL, list[i]->ar_request, &list[i]->ar_result) != 0)
			abort();
	}
	return 0;
}

int
gai_error(struct gaicb *req)
{
	if (strcmp(req->ar_name, "slow.test") == 0)
		return EAI_INPROGRESS;
	return req->ar_result != NULL ? 0 : EAI_NONAME;
}
