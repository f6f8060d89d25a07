"""The only classes that opening a saved run may build. Their names and fields are part of the stored format."""

from gated_jax import energy, gating, layers, memory, recurrent, relational, units

KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        units.Bernoulli,
        units.Spin,
        units.AtMostOne,
        units.Softmax,
        units.Gaussian,
        units.LearnedGaussian,
        units.Mixed,
        units.ReLU,
        units.Softplus,
        gating.Gate,
        gating.Dense,
        gating.Tucker,
        gating.Factored,
        gating.Rotational,
        gating.Convolutional,
        relational.grbm.GatedRBM,
        relational.grbm.PooledRBM,
        relational.hybrid.Hybrid,
        relational.clustering.Clustering,
        relational.motion.CRBM,
        relational.motion.FCRBM,
        relational.synchrony.Unpooled,
        energy.hopfield.Hopfield,
        energy.associative.DenseMemory,
        energy.associative.ContinuousMemory,
        energy.boltzmann.Boltzmann,
        energy.rbm.RBM,
        energy.dbn.DBN,
        layers.Linear,
        recurrent.RNN,
        recurrent.MRNN,
        recurrent.MLSTM,
        memory.ntm.NTM,
        memory.sentences.Encoding,
        memory.memn2n.MemN2N,
        memory.qrn.QRN,
        memory.memnn.MemNN,
        memory.memnn.Scorer,
    )
}
