/* canned SOCKET REPLY: stand in for jsvd, and answer every job with the frame in the file REPLY.
 *
 * Behind the real shim it shows what the handshake costs when the policy costs nothing.
 * It takes one read for one job, so it is only for small jobs.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_PEERS = 64 };

int main(int argc, char **argv)
{
    static char reply[4096], request[64 << 10];
    FILE *file = argc == 3 ? fopen(argv[2], "rb") : NULL;
    if (!file) {
        fputs("usage: canned SOCKET REPLY\n", stderr);
        return 2;
    }
    ssize_t size = fread(reply, 1, sizeof reply, file);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    umask(0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, MAX_PEERS)) {
        perror(argv[1]);
        return 1;
    }
    struct pollfd peers[MAX_PEERS] = {{listener, POLLIN, 0}};
    for (int count = 1; poll(peers, count, -1) > 0;) {
        for (int i = count - 1; i > 0; i--)
            if (peers[i].revents && (read(peers[i].fd, request, sizeof request) <= 0 ||
                                     write(peers[i].fd, reply, size) != size)) {
                close(peers[i].fd);
                peers[i] = peers[--count];
            }
        if (peers[0].revents && count < MAX_PEERS)
            peers[count++] = (struct pollfd){accept(listener, NULL, NULL), POLLIN, 0};
    }
    return 1;
}
