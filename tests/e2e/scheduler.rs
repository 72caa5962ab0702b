//! Berth's answers, judged by a real kube-scheduler.
