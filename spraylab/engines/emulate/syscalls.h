/* Linux's system calls for syscalls.pxd. Each returns -1 and sets errno when it fails. */
#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000L

static inline int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline int64_t receive_stamped(int source, char *data, int64_t capacity, int64_t *arrived) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct timespec))];
    } control;
    struct iovec part = {data, capacity};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control,
    };
    int64_t size, age = 0;
    do size = recvmsg(source, &message, 0);
    while (size < 0 && errno == ENETDOWN);
    if (size < 0) return -1;
    if (CMSG_FIRSTHDR(&message)) {
        struct timespec stamp;
        memcpy(&stamp, CMSG_DATA(&control.header), sizeof stamp);
        age = clock_ns(CLOCK_REALTIME) - stamp.tv_sec * NS_PER_SECOND - stamp.tv_nsec;
    }
    *arrived = clock_ns(CLOCK_MONOTONIC) - (age > 0 ? age : 0);
    return size;
}

static inline int wait_ns(int epoll, struct epoll_event *events, int most, int64_t timeout) {
    if (timeout <= 0) return epoll_wait(epoll, events, most, timeout);
    struct timespec span = {timeout / NS_PER_SECOND, timeout % NS_PER_SECOND};
#ifdef SYS_epoll_pwait2
    /* Linux before 5.11 lacks this call, and some containers forbid it. */
    static int is_missing;
    if (!is_missing) {
        int count = syscall(SYS_epoll_pwait2, epoll, events, most, &span, NULL, 0);
        if (count >= 0 || (errno != ENOSYS && errno != EPERM)) return count;
        is_missing = 1;
    }
#endif
    struct pollfd watched = {epoll, POLLIN};
    int count = ppoll(&watched, 1, &span, NULL);
    return count > 0 ? epoll_wait(epoll, events, most, 0) : count;
}
